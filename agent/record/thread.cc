#include "agent/record/thread.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "agent/record/call.h"
#include "agent/runtime/hooks.h"
#include "agent/runtime/modules.h"
#include "recorder/scoped_lock.h"
#include "recorder/thread_id.h"

namespace uctrace::agent {

[[gnu::tls_model("initial-exec")]] constinit thread_local Thread* current_thread = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadGate* current_gate = &closed_gate;

namespace {

constexpr uint32_t kHelperCapacity = 1024;
constexpr uint64_t kTablesPerThread = 64 << 10;
constexpr uint64_t kRoomForLaterThreads = 8 * recorder::kRoomForTables;
constexpr uint32_t kSiteCap = 1 << 17;
// So many threads get a whole ring. Each time that their number doubles, the size is halved.
constexpr uint32_t kFullRings = 8;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool refused = false;
pthread_mutex_t threads_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_key_t exit_key;
uint32_t slots = 0;
uint32_t application_slots = 0;
std::array<Thread*, 2> ended;  // By role.

void Detach(void* attached) {
  if (!IsRecording()) return;
  Thread& thread = *static_cast<Thread*>(attached);
  CloseOpenCalls(thread);
  recorder::Publish(thread.row->ended, 1);
  ForgetThread();
  const recorder::ScopedLock lock(threads_mutex);
  thread.next_ended = std::exchange(ended[thread.row->helper], &thread);
}

Thread* TakeOver(Thread*& list) {
  Thread& thread = *list;
  list = thread.next_ended;
  abi::Record change{thread.Now(), IdOf(Op::kThreadChange)};
  change.mpi.extra = static_cast<uint64_t>(thread.row->tid);
  thread.Append(change);
  recorder::Store(thread.row->tid, recorder::ThreadId());
  recorder::Publish(thread.row->ended, 0);
  thread.scope = {};
  thread.quick_until = 0;
  thread.MarkNotReady();
  return &thread;
}

Thread* TryAddSlot(Role role) {
  if (slots == 0 && pthread_key_create(&exit_key, Detach) != 0) return nullptr;
  const bool helper = role == Role::kHelper;
  if (!helper && application_slots++ > 0) segment.RaiseTableBudget(kTablesPerThread);
  void* memory = TryAllocate<char>(hooks::SlotBytes());
  if (memory == nullptr) return nullptr;
  auto* thread = new (memory) Thread(++slots);
  // With little room, totals come before history.
  abi::ChunkHeader* chunk =
      segment.TryAppend(abi::Table::kThread, sizeof(abi::ThreadRow), 1, slots);
  const bool first = application_slots <= 1;
  uint32_t capacity = CapacityOf<abi::RingRecord>(first ? RingBytes() : LaterRingBytes());
  if (!first) capacity >>= std::bit_width((application_slots - 1) / kFullRings);
  capacity = std::max(capacity, recorder::kLeastRingCapacity);
  if (helper) capacity = std::min(kHelperCapacity, capacity);
  if (chunk == nullptr || !thread->site_rows.TryMakeRoom(1) ||
      !thread->ring.TryCreate(segment, capacity, slots, first ? 0 : kRoomForLaterThreads)) {
    free(thread);
    return nullptr;
  }
  if (thread->ring.capacity() < capacity) {
    SetFact("warning.ring",
            "a thread keeps less history than asked for: /dev/shm is short of room, or `ulimit -f` "
            "is low");
  }
  hooks::OnSlotAdded(*thread);
  if (IsTraced()) {
    thread->reuse_above = UINT64_MAX;
    EndUsualOperations();
  }
  thread->clock = segment.header().clock;
  thread->row = recorder::RowsOf<abi::ThreadRow>(chunk);
  thread->row->tid = recorder::ThreadId();
  thread->row->packed = 1;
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
    if (thread->IsInCall() || thread->scope.op != 0) return nullptr;
    Detach(thread);
  }
  const recorder::ScopedLock lock(threads_mutex);
  Thread*& spare = ended[role == Role::kHelper ? 1 : 0];
  Thread* thread = spare != nullptr ? TakeOver(spare) : TryAddSlot(role);
  if (slots != 0) pthread_setspecific(exit_key, thread);
  if (thread == nullptr) {
    refused = true;
    segment.CountDrop(Drop::kThreads);
    return nullptr;
  }
  hooks::OnThreadStarted();
  recorder::Store(thread->row->left_time, thread->Now());
  current_gate = current_thread = thread;
  return thread;
}

Thread* AttachLowerThread() {
  if (!IsRecording()) return nullptr;
  const bool in_mpi_program = segment.header().mpi_phase != MpiPhase::kNotStarted;
  return AttachThread(in_mpi_program ? Role::kHelper : Role::kApplication);
}

void ForgetThread() {
  current_thread = nullptr;
  current_gate = &closed_gate;
  hooks::OnPollsEnded(nullptr);
}

void Thread::Append(const abi::Record& record) {
  const Layer layer = kOps[record.op].layer;
  const bool is_ucx = layer == Layer::kUcp || layer == Layer::kUct;
  ring.Append(is_ucx ? abi::PackUcx(record) : abi::PackMpi(record));
}

Site* Thread::TryAddSite(uintptr_t key, const abi::SiteRow& fresh) {
  // Past the cap, calls are still counted, on their op's site without an address.
  const bool room = (key == 0 || site_rows.size() < ScaledCap(kSiteCap)) && sites.TryMakeRoom() &&
                    site_rows.TryMakeRoom(1);
  ListedSite* site = room ? TryNew<ListedSite>() : nullptr;
  if (site == nullptr) return nullptr;
  if (key != 0) {
    RecordModules();
    hooks::OnSiteAdded();
  }
  const auto added = site_rows.TryAdd(fresh);
  site->row = added.row;
  site->id = added.id;
  site->older = std::exchange(newest_site, site);
  sites.Add(key, fresh.op, site);
  return site;
}

Site Thread::AddSite(Op op, const void* return_address) {
  const auto address = reinterpret_cast<uintptr_t>(return_address);
  if (const Site* site = TryAddSite(address, {address, IdOf(op)})) return *site;
  if (address == 0) return {&uncounted_row};
  segment.CountDrop(Drop::kSites);
  return SiteFor(op, nullptr);
}

}  // namespace uctrace::agent
