#include "agent/core/thread.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "agent/core/call.h"
#include "agent/core/modules.h"
#include "agent/cuda/place.h"
#include "agent/process/process.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent {

[[gnu::tls_model("initial-exec")]] constinit thread_local Thread* current_thread = nullptr;

namespace {

constexpr uint32_t kHelperCapacity = 1024;
constexpr uint64_t kTablesPerThread = 64 << 10;
constexpr uint32_t kSiteCap = 4096;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool refused = false;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_key_t exit_key;
uint32_t slots = 0;
uint32_t application_slots = 0;
std::array<Thread*, 2> ended;  // By role.

void Detach(void* attached) {
  if (!IsRecording()) return;
  Thread& thread = *static_cast<Thread*>(attached);
  SettleThread(thread);
  recorder::Publish(thread.row->ended, 1);
  ForgetThread();
  const recorder::ScopedLock lock(mutex);
  thread.next_ended = std::exchange(ended[thread.row->helper], &thread);
}

Thread* TakeOver(Thread*& list) {
  Thread& thread = *list;
  list = thread.next_ended;
  abi::Record change{thread.Now(), IdOf(Op::kThreadChange)};
  change.mpi.extra = static_cast<uint64_t>(thread.row->tid);
  thread.ring.Append(change);
  recorder::Store(thread.row->tid, gettid());
  recorder::Publish(thread.row->ended, 0);
  thread.scope = {};
  return &thread;
}

Thread* TryAddSlot(Role role) {
  if (slots == 0 && pthread_key_create(&exit_key, Detach) != 0) return nullptr;
  const bool helper = role == Role::kHelper;
  if (!helper && application_slots++ > 0) segment.RaiseTableBudget(kTablesPerThread);
  auto* thread = TryNew<Thread>(++slots);
  if (thread == nullptr) return nullptr;
  // With little room, totals come before history.
  abi::ChunkHeader* chunk =
      segment.TryAppend(abi::Table::kThread, sizeof(abi::ThreadRow), 1, slots);
  uint32_t capacity = application_slots > 1 ? LaterRingCapacity() : RingCapacity();
  if (helper) capacity = std::min(kHelperCapacity, capacity);
  if (chunk == nullptr || !thread->site_rows.TryMakeRoom(1) ||
      !thread->ring.TryCreate(segment, capacity, slots)) {
    free(thread);
    return nullptr;
  }
  if (thread->ring.capacity() < capacity) {
    SetFact("warning.ring",
            "a thread keeps less history than asked for: /dev/shm is short of room, or `ulimit -f` "
            "is low");
  }
  if (IsTraced()) thread->reuse_above = UINT64_MAX;
  thread->clock = segment.header().clock;
  thread->row = recorder::RowsOf<abi::ThreadRow>(chunk);
  thread->row->tid = gettid();
  thread->row->helper = helper ? 1 : 0;
  recorder::Publish(chunk->used, 1);
  return thread;
}

}  // namespace

Thread* AttachThread(Role role) {
  if (refused || !IsRecording()) return nullptr;
  if (Thread* thread = current_thread) {
    // A helper that calls MPI from its own code is the application's after all.
    if (role == Role::kHelper || thread->row->helper == 0) return thread;
    if (thread->frame != 0 || thread->scope.origin.ucp_op != 0) return nullptr;
    Detach(thread);
  }
  const recorder::ScopedLock lock(mutex);
  Thread*& spare = ended[role == Role::kHelper ? 1 : 0];
  Thread* thread = spare != nullptr ? TakeOver(spare) : TryAddSlot(role);
  if (slots != 0) pthread_setspecific(exit_key, thread);
  if (thread == nullptr) {
    refused = true;
    segment.CountDrop(Drop::kThreads);
    return nullptr;
  }
  process::EnsureAlternateStack();
  current_thread = thread;
  return thread;
}

Thread* AttachUcxThread() {
  if (!IsRecording()) return nullptr;
  const bool in_mpi_program = segment.header().mpi_phase != MpiPhase::kNotStarted;
  return AttachThread(in_mpi_program ? Role::kHelper : Role::kApplication);
}

void ForgetThread() {
  current_thread = nullptr;
  last_poll = &no_poll;
  shortcut = {&no_shortcut, Stage::kOff, &no_shortcut};
}

Site* Thread::TryAddSite(uintptr_t key, const abi::SiteRow& fresh) {
  // Past the cap, calls are still counted, on their op's site without an address.
  const bool room = (key == 0 || site_rows.size() < ScaledCap(kSiteCap)) && sites.TryMakeRoom() &&
                    site_rows.TryMakeRoom(1);
  Site* site = room ? TryNew<Site>() : nullptr;
  if (site == nullptr) return nullptr;
  if (key != 0) {
    RecordModules();
    cuda::LookForGpus();
  }
  const auto added = site_rows.TryAdd(fresh);
  site->row = added.row;
  site->id = added.id;
  sites.Add(key, fresh.op, site);
  return site;
}

Site& Thread::AddSite(Op op, const void* return_address) {
  const auto address = reinterpret_cast<uintptr_t>(return_address);
  if (Site* site = TryAddSite(address, {address, IdOf(op)})) return *site;
  if (address == 0) return uncounted;
  segment.CountDrop(Drop::kSites);
  return SiteFor(op, nullptr);
}

}  // namespace uctrace::agent
