// MPI's start and end.
#include <pthread.h>

#include "agent/core/modules.h"
#include "agent/core/process_facts.h"
#include "agent/crash/crash.h"
#include "agent/mpi/comms.h"
#include "agent/mpi/handlers.h"
#include "agent/mpi/handles.h"
#include "agent/mpi/thread_state.h"

namespace uctrace::agent::mpi {
namespace {

pthread_once_t detect_once = PTHREAD_ONCE_INIT;
std::atomic<bool> known_library{false};

void SetPhase(MpiPhase phase) { recorder::Publish(segment.header().mpi_phase, phase); }

void NoteStarted() {
  abi::Header& header = segment.header();
  int rank = 0;
  int size = 0;
  int level = 0;
  library.comm_rank(library.comm_world, &rank);
  library.comm_size(library.comm_world, &size);
  library.query_thread(&level);
  recorder::Store(header.rank, rank);
  recorder::Store(header.world_size, size);
  recorder::Store(header.thread_level, static_cast<ThreadLevel>(level));
  AddPredefinedComms(size);
  RecordAffinity();
  RecordModules();
  SetPhase(MpiPhase::kRunning);
  crash::InstallHandlers();
}

void NoteAbort(const Invocation& invocation, uint32_t site) {
  abi::Header& header = segment.header();
  if (header.abort_time != 0) return;
  recorder::Store(header.abort_code, invocation.Int(Parameter::errorcode));
  recorder::Store(header.abort_site, site);
  recorder::Publish(header.abort_time, recorder::ReadTicks(header.clock));
}

}  // namespace

Thread* AttachMpiThread(Op op) {
  if (InfoOf(op).kind == OpKind::kInit && StartRecording()) {
    pthread_once(&detect_once, [] { known_library = DetectLibrary(); });
  }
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
  const bool first = segment.header().mpi_phase == MpiPhase::kNotStarted;
  if (first) SetPhase(MpiPhase::kStarting);
  Call call(thread, invocation.op, invocation.return_address);
  return Run(call, invocation, [&] {
    if (first) NoteStarted();
  });
}

int Finalize(Thread& thread, const Invocation& invocation) {
  const bool first = segment.header().mpi_phase == MpiPhase::kRunning;
  if (first) SetPhase(MpiPhase::kFinalizing);
  Call call(thread, invocation.op, invocation.return_address);
  return Run(call, invocation, [&] {
    if (first) SetPhase(MpiPhase::kFinalized);
  });
}

int Abort(Thread& thread, const Invocation& invocation) {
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
