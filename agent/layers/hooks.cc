#include "agent/runtime/hooks.h"

#include "agent/layers/cuda/memory.h"
#include "agent/layers/mpi/thread_state.h"
#include "agent/layers/process/output.h"
#include "agent/layers/process/process.h"
#include "agent/layers/ucp/thread_state.h"
#include "agent/record/failures.h"

namespace uctrace::agent::hooks {

bool OnSegmentCreated() { return TryRecordOps() && TryReserveFailures(); }
void OnRecordingStarted() { process::Reserve(); }
void OnExit(int status, void* unused) { process::NoteExit(status, unused); }

void OnFork() {
  ForgetThread();
  process::StopKeepingOutput();
}

void OnModuleLoaded(const char* path) { cuda::NoteModule(path); }
void BeforeThreadIsCreated() { cuda::NoteNewThread(); }
void OnThreadStarted() { process::EnsureAlternateStack(); }
bool OnSlotAdded(Thread& thread) { return (thread.ucx = TryNew<ucp::ThreadState>()) != nullptr; }
void OnSiteAdded() { cuda::LookForGpus(); }

void OnPollsEnded(Thread* thread) {
  mpi::last_poll = &mpi::no_poll;
  if (thread == nullptr || thread->mpi == nullptr) return;
  for (mpi::KnownPoll& known : thread->mpi->known_polls) known.return_address = nullptr;
}

}  // namespace uctrace::agent::hooks
