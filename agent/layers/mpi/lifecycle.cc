// MPI's start and end.
#include <pthread.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "agent/layers/mpi/callers.h"
#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/errors.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/requests.h"
#include "agent/layers/mpi/thread_state.h"
#include "agent/layers/mpi/waits.h"
#include "agent/layers/mpi/world.h"
#include "agent/layers/process/process.h"
#include "agent/record/handle_table.h"
#include "agent/runtime/absent_symbols.h"
#include "agent/runtime/modules.h"
#include "agent/runtime/process_facts.h"
#include "model/facts.h"

namespace uctrace::agent::mpi {
namespace {

constexpr int kNoLibrary = 16;  // MPI_ERR_OTHER or MPI_ERR_INTERN.
constexpr uint32_t kCollectiveSiteCap = 1 << 16;

pthread_once_t detect_once = PTHREAD_ONCE_INIT;
pthread_once_t remember_once = PTHREAD_ONCE_INIT;
std::atomic<bool> known_library{false};
bool recorded_earlier = false;

void NoteDelay() {
  const uint64_t delay = recorder::ReadNs(CLOCK_MONOTONIC) - segment.header().start.monotonic_ns;
  char text[24];
  snprintf(text, sizeof text, "%" PRIu64, delay);
  SetFact(fact::kMpiDelay, text);
}

void StartLayer() {
  recorded_earlier = IsRecording();
  if (recorded_earlier) RecordEnvironment();  // The program may have set MPI's variables since.
  HideAbsentMpiSymbols();
  if (!StartRecording()) return;
  process::KeepOutput();
  process::WatchSignals();
  if (!DetectLibrary()) return;
  segment.header().void_requests[0] = library.request_null;
  segment.header().void_requests[1] = library.request_empty;
  PrepareCallers();
  known_library = true;
}

void SetPhase(MpiPhase phase) { recorder::Publish(segment.header().mpi_phase, phase); }

void NoteRank() {
  Word group = 0;
  int rank = 0;
  int size = 0;
  if (!TryGetWorldGroup(group)) return;
  if (library.group_rank(group, &rank) == 0 && library.group_size(group, &size) == 0) {
    abi::Header& header = segment.header();
    if (size == 1 && header.world_size > 1) {  // This MPI does not understand the launcher.
      recorder::Store(header.launched_rank, header.rank);
      recorder::Publish(header.launched_size, header.world_size);
    }
    recorder::Store(header.rank, rank);
    recorder::Store(header.world_size, size);
  }
  library.group_free(&group);
}

// Open MPI loads it only to try it.
void NoteLibfabric() {
  if (library.is_open_mpi) return;
  ForEachModule([](const dl_phdr_info& module) {
    const bool is_it = strstr(module.dlpi_name, "/libfabric.so") != nullptr;
    if (is_it) SetFact(fact::kLibfabric, module.dlpi_name);
    return is_it;
  });
}

void NoteStarted(Word session) {
  abi::Header& header = segment.header();
  NoteOpened(session);
  NoteRank();
  // A session's level is not asked for: the highest claims least.
  ThreadLevel level = ThreadLevel::kMultiple;
  if (session == kWorldModel) {
    if (int given = 0; library.query_thread(&given) == 0) level = library.ThreadLevelOf(given);
    AddPredefinedComms(header.world_size);
  }
  recorder::Store(header.thread_level, std::max(header.thread_level, level));
  const bool is_alone = header.thread_level < ThreadLevel::kMultiple;
  sole_thread = is_alone ? static_cast<const void*>(current_thread) : &kManyThreads;
  ForgetMeaningsOfHandles();  // The sizes of datatypes can be asked for from now on.
  if (header.mpi_phase == MpiPhase::kRunning) return;
  pthread_once(&remember_once, RememberPresentSymbols);
  RecordAffinity();
  RecordModules();
  NoteLibfabric();
  if (library.abi == MpiAbi::kStandard && !library.is_open_mpi) {
    FindCompleteHandlesOfMpich();
    header.void_requests[1] = library.request_empty;
    header.void_requests[2] = complete_send = library.first_complete_handle;
  }
  RecordScheduling();
  SetPhase(MpiPhase::kRunning);
  process::WatchSignals();
}

Word SessionOf(const Invocation& invocation) {
  if (!invocation.Has(Parameter::session)) return kWorldModel;
  const Word handle_at = invocation[Parameter::session];
  return handle_at == 0 ? 0 : library.HandleAt(handle_at);
}

void NoteAbort(const Invocation& invocation, uint32_t site) {
  abi::Header& header = segment.header();
  if (header.abort_time != 0) return;
  process::NoteAbort();
  recorder::Store(header.abort_code, invocation.Int(Parameter::errorcode));
  recorder::Store(header.abort_site, site);
  recorder::Publish(header.abort_time, recorder::ReadTicks(header.clock));
}

Thread* AttachMpiThread(Op op) {
  if (InfoOf(op).kind == OpKind::kInit) pthread_once(&detect_once, StartLayer);
  Thread* thread = known_library ? AttachThread(Role::kApplication) : nullptr;
  if (thread == nullptr || thread->knows_mpi) return thread;
  new (&StateOf(*thread)) ThreadState(thread->slot);
  thread->knows_mpi = true;
  MakeRoomToAwait(*thread, 1);
  return thread;
}

// For a call that is not recorded, as inside another: what it frees must still be forgotten, and
// an abort noted.
void NoteUnrecorded(const Invocation& invocation) {
  if (!known_library || !IsRecording()) return;
  if (invocation.op == Op::MPI_Abort) NoteAbort(invocation, 0);
  if (invocation.Has(Parameter::freed_handle) && invocation[Parameter::freed_handle] != 0) {
    ForgetHandle(library.HandleAt(invocation[Parameter::freed_handle]));
  }
  ForgetFreed(invocation);
}

}  // namespace

ThreadState::ThreadState(uint32_t slot)
    : request_rows(segment, abi::Table::kLiveRequests, slot),
      collective_sites(abi::Table::kCollectiveSites, slot, kCollectiveSiteCap),
      gpu_traffic_rows(segment, abi::Table::kGpuTraffic, slot),
      channels(slot) {}

Caller Admit(Op op, Definition& definition, const void* return_address, const void* frame) {
  if (definition.Get() == nullptr) return {};
  Thread* thread = current_thread;
  if (thread == nullptr || !thread->knows_mpi) thread = AttachMpiThread(op);
  if (thread == nullptr || IsNested(*thread, frame)) return {};
  const bool indirect = indirect_callers.load(std::memory_order_relaxed);
  if (indirect) return_address = FindCaller(*thread, op, return_address, frame);
  if (return_address == nullptr) return {};
  if (op == Op::MPI_Abort) return {thread, return_address};
  MakeWayFor(*thread, op);
  const bool stays_ready =
      !indirect && thread->row->poll_count == 0 && thread->clock == abi::Clock::kCycles;
  thread->outside[0] = stays_ready ? 0 : Thread::kNotReady;
  return {thread, return_address};
}

int RecordAdmitted(Thread* thread, const Invocation& invocation, Handler* handler) {
  if (thread == nullptr) {
    if (!invocation.next->IsFound()) return kNoLibrary;
    NoteUnrecorded(invocation);
    return invocation.Forward();
  }
  ScopedUnwindGuard guard;
  const int result = handler(*thread, invocation);
  guard.Dismiss();
  return result == 0 ? 0 : NoteErrorReturn(*thread, invocation.op, invocation.arguments, result);
}

int RecordAgain(Thread& thread, const Invocation& invocation, Handler* handler) {
  thread.reusable_time = 0;
  if (invocation.next->Get() == nullptr) return kNoLibrary;
  return handler(thread, invocation);
}

int RecordAnyCall(Invocation& invocation, Handler* handler) {
  const Caller caller =
      Admit(invocation.op, *invocation.next, invocation.return_address, invocation.arguments);
  invocation.return_address = caller.return_address;
  return RecordAdmitted(caller.thread, invocation, handler);
}

int Init(Thread& thread, const Invocation& invocation) {
  if (segment.header().mpi_phase == MpiPhase::kNotStarted) {
    // Reserving a traced ring takes long enough to pass for the rank's own work.
    if (recorded_earlier || IsTraced()) NoteDelay();
    SetPhase(MpiPhase::kStarting);
  }
  Call call = Begin(thread, invocation);
  const uint64_t longest_wait = thread.row->longest_wait;
  const int result = Run(call, invocation, [&] { NoteStarted(SessionOf(invocation)); });
  recorder::Store(thread.row->longest_wait, longest_wait);  // Start-up says nothing of its pace.
  return result;
}

int Finalize(Thread& thread, const Invocation& invocation) {
  const bool last =
      NoteClosing(SessionOf(invocation)) && segment.header().mpi_phase == MpiPhase::kRunning;
  if (last) {
    RecordAffinity();  // The program may have pinned itself since it started.
    RecordScheduling();
    CloseWindow(thread);
    thread.windows.due = UINT64_MAX;
    SetPhase(MpiPhase::kFinalizing);
  }
  Call call = Begin(thread, invocation);
  return Run(call, invocation, [&] {
    if (last) SetPhase(MpiPhase::kFinalized);
  });
}

int Abort(Thread& thread, const Invocation& invocation) {
  // The thread's row must go on showing what the signal has interrupted.
  if (process::IsInWatchedHandler()) {
    NoteAbort(invocation, 0);
    return invocation.Forward();
  }
  MakeWayFor(thread, invocation.op);
  Call call = Begin(thread, invocation);
  if (const Comm* on = CommOf(invocation)) call.record().mpi.comm = on->row->comm;
  call.record().mpi.extra = static_cast<uint64_t>(invocation.Int(Parameter::errorcode));
  NoteAbort(invocation, call.site().id);
  return Run(call, invocation, [] {});
}

int Other(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  return Run(call, invocation, [] {});
}

}  // namespace uctrace::agent::mpi
