#include "agent/record/call_stacks.h"

#include <pthread.h>
#include <unwind.h>

#include <array>

#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent {
namespace {

constexpr uint32_t kCallerCap = 1 << 20;

pthread_mutex_t stacks_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<uint64_t> caller_rows(segment, abi::Table::kCallers);
constinit LocalMap<uint32_t> stored_lists;

struct Callers {
  uintptr_t site = 0;
  uint32_t depth = 0;
  bool above_site = false;
  uint32_t count = 0;
  std::array<uint64_t, abi::kMaxCallers + 1> addresses;
};

_Unwind_Reason_Code AddCaller(_Unwind_Context* context, void* argument) {
  auto& callers = *static_cast<Callers*>(argument);
  const uintptr_t address = _Unwind_GetIP(context);
  if (callers.above_site && address != 0) callers.addresses[callers.count++] = address;
  callers.above_site = callers.above_site || address == callers.site;
  return callers.count < callers.depth ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

// Returns the list's id, or 0 if there is no room.
uint32_t TryStore(Callers& callers, uint64_t digest) {
  const recorder::ScopedLock lock(stacks_mutex);
  if (const uint32_t* id = stored_lists.Find(digest, 0)) return *id;
  if (caller_rows.size() >= ScaledCap(kCallerCap) || !stored_lists.TryMakeRoom()) return 0;
  callers.addresses[callers.count] = 0;
  const uint32_t id = caller_rows.TryAddAll({callers.addresses.data(), callers.count + 1}).id;
  if (auto* kept = id == 0 ? nullptr : TryNew<uint32_t>(id)) stored_lists.Add(digest, 0, kept);
  return id;
}

}  // namespace

uintptr_t SiteWithCallers(Thread& thread, Op op, const void* return_address, uint32_t depth) {
  const auto address = reinterpret_cast<uintptr_t>(return_address);
  Callers callers{.site = address, .depth = depth};
  _Unwind_Backtrace(AddCaller, &callers);
  uint64_t digest = 0;
  for (uint32_t i = 0; i < callers.count; ++i) digest = recorder::Mix(digest, callers.addresses[i]);
  const uintptr_t key = SiteKeyOf(recorder::Mix(recorder::Mix(digest, 0), address));
  if (thread.sites.Find(key, IdOf(op)) != nullptr) return key;
  const uint32_t list = TryStore(callers, digest);
  if (list != 0 && thread.TryAddSite(key, {address, IdOf(op), 0, list}) != nullptr) return key;
  segment.CountDrop(Drop::kOtherRows);
  return 0;
}

uint32_t SiteOfStack(Thread& thread, const void* return_address) {
  constexpr uint32_t kDepth = 32;
  const uintptr_t key = SiteWithCallers(thread, Op::kNone, return_address, kDepth);
  return key == 0 ? 0 : thread.sites.Find(key, IdOf(Op::kNone))->id;
}

bool IsInSignalHandler() {
  int interrupted = 0;
  const auto step = [](_Unwind_Context* context, void* found) {
    _Unwind_GetIPInfo(context, static_cast<int*>(found));
    return *static_cast<int*>(found) != 0 ? _URC_NORMAL_STOP : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &interrupted);
  return interrupted != 0;
}

}  // namespace uctrace::agent
