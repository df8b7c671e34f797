#include "agent/layers/application/sites.h"

#include <unwind.h>

#include "agent/layers/application/guard.h"
#include "agent/layers/application/shared_index.h"
#include "agent/runtime/modules.h"

namespace uctrace::agent::application {
namespace {

constexpr uint32_t kSiteCap = 8192;
constexpr uint32_t kWrapperCap = 1024;
constexpr uint32_t kNoWrapper = UINT32_MAX;

constinit recorder::TableWriter<abi::SiteRow> site_rows(segment, abi::Table::kSites,
                                                        recorder::InSpareRoom{});
constinit SharedIndex<kSiteCap> sites;
// By a return address: how many words above the agent's frame the next one lies, or kNoWrapper.
// The module's procedures have frames of a fixed size, so unwinding once is enough.
constinit SharedIndex<kWrapperCap> wrappers;

struct Search {
  const Caller& caller;
  bool in_wrapper = false;
  uint32_t distance = kNoWrapper;
};

_Unwind_Reason_Code FindReturnAddress(_Unwind_Context* context, void* argument) {
  auto& search = *static_cast<Search*>(argument);
  const uintptr_t address = _Unwind_GetIP(context);
  if (!search.in_wrapper) {
    if (address != reinterpret_cast<uintptr_t>(search.caller.return_address)) return _URC_NO_REASON;
    // It is not, if the compiler has inlined the procedure or made its last call a jump.
    search.in_wrapper =
        _Unwind_GetRegionStart(context) == reinterpret_cast<uintptr_t>(search.caller.via);
    return search.in_wrapper ? _URC_NO_REASON : _URC_NORMAL_STOP;
  }
  const auto* frame = static_cast<const uintptr_t*>(search.caller.frame);
  const auto* end = reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(context));
  for (const uintptr_t* word = frame + 1; word < end; ++word) {
    if (*word == address) search.distance = static_cast<uint32_t>(word - frame);
  }
  return _URC_NORMAL_STOP;
}

[[gnu::noinline]] uint32_t MeasureWrapper(const Caller& caller, uintptr_t address) {
  if (wrappers.full()) return kNoWrapper;
  const SlowPath slow;
  if (!slow || wrappers.full()) return kNoWrapper;
  Search search{caller};
  _Unwind_Backtrace(FindReturnAddress, &search);
  if (wrappers.Find(address) == 0) wrappers.Add(address, search.distance);
  return search.distance;
}

uintptr_t AddressInProgram(const Caller& caller) {
  const auto address = reinterpret_cast<uintptr_t>(caller.return_address);
  if (caller.via == nullptr) return address;
  uint32_t distance = wrappers.Find(address);
  if (distance == 0) distance = MeasureWrapper(caller, address);
  return distance == kNoWrapper ? address : static_cast<const uintptr_t*>(caller.frame)[distance];
}

// A site that a handler has made is placed in its module by a later one, or by MPI's.
[[gnu::noinline]] uint32_t TryAddSite(Op op, uintptr_t address) {
  bool in_signal_handler = true;
  uint32_t id = 0;
  if (!sites.full()) {
    const SlowPath slow;
    id = sites.Find(address);
    if (id != 0 || !slow || sites.full()) return id;
    id = site_rows.TryAdd({address, IdOf(op)}).id;
    id != 0 ? sites.Add(address, id) : sites.Close();
    in_signal_handler = slow.in_signal_handler();
  }
  // Without the lock, since this waits for the loader's, under which constructors annotate.
  if (!in_signal_handler) RecordModules();
  if (id == 0) segment.CountDrop(Drop::kSites);
  return id;
}

}  // namespace

uint32_t SiteFor(Op op, const Caller& caller) {
  const uintptr_t address = AddressInProgram(caller);
  const uint32_t id = sites.Find(address);
  return id != 0 ? id : TryAddSite(op, address);
}

}  // namespace uctrace::agent::application
