// MPI's start and end.
#include <pthread.h>

#include <cinttypes>
#include <cstdio>

#include "agent/core/absent_symbols.h"
#include "agent/core/modules.h"
#include "agent/core/process_facts.h"
#include "agent/mpi/callers.h"
#include "agent/mpi/comms.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/handles.h"
#include "agent/mpi/thread_state.h"
#include "agent/mpi/world.h"
#include "agent/process/process.h"
#include "model/mpi_delay.h"

namespace uctrace::agent::mpi {
namespace {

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

void NoteStarted(Word session) {
  abi::Header& header = segment.header();
  NoteOpened(session);
  NoteRank();
  // A session's level is not asked for: the highest claims least.
  int level = static_cast<int>(ThreadLevel::kMultiple);
  if (session == kWorldModel) {
    library.query_thread(&level);
    AddPredefinedComms(header.world_size);
  }
  recorder::Store(header.thread_level,
                  std::max(header.thread_level, static_cast<ThreadLevel>(level)));
  if (header.mpi_phase == MpiPhase::kRunning) return;
  pthread_once(&remember_once, RememberPresentSymbols);
  RecordAffinity();
  RecordModules();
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

}  // namespace

Thread* AttachMpiThread(Op op) {
  if (InfoOf(op).kind == OpKind::kInit) pthread_once(&detect_once, StartLayer);
  Thread* thread = known_library ? AttachThread(Role::kApplication) : nullptr;
  if (thread == nullptr) return nullptr;
  if (thread->mpi == nullptr) thread->mpi = TryNew<ThreadState>(thread->slot);
  return thread->mpi == nullptr ? nullptr : thread;
}

void NoteUnrecorded(const Invocation& invocation) {
  if (!known_library || !IsRecording()) return;
  if (invocation.op == Op::MPI_Abort) NoteAbort(invocation, 0);
  if (invocation.Has(Parameter::freed_handle) && invocation[Parameter::freed_handle] != 0) {
    ForgetHandle(library.HandleAt(invocation[Parameter::freed_handle]));
  }
  ForgetFreed(invocation);
}

int Init(Thread& thread, const Invocation& invocation) {
  if (segment.header().mpi_phase == MpiPhase::kNotStarted) {
    // Reserving a traced ring takes long enough to pass for the rank's own work.
    if (recorded_earlier || IsTraced()) NoteDelay();
    SetPhase(MpiPhase::kStarting);
  }
  Call call(thread, invocation.op, invocation.return_address);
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
    SetPhase(MpiPhase::kFinalizing);
  }
  Call call(thread, invocation.op, invocation.return_address);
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
  Call call(thread, invocation.op, invocation.return_address);
  if (const Comm* on = CommOf(invocation)) call.record().mpi.comm = on->row->comm;
  call.record().mpi.extra = static_cast<uint64_t>(invocation.Int(Parameter::errorcode));
  NoteAbort(invocation, call.site().id);
  return Run(call, invocation, [] {});
}

int Other(Thread& thread, const Invocation& invocation) {
  Call call(thread, invocation.op, invocation.return_address);
  return Run(call, invocation, [] {});
}

}  // namespace uctrace::agent::mpi
