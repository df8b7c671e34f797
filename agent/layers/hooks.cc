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

void OnGpuDriverLoaded() {
  mpi::ForgetMeaningsOfHandles();
  EndUsualOperations();
}

void BeforeThreadIsCreated() { cuda::NoteNewThread(); }
void OnThreadStarted() { process::EnsureAlternateStack(); }
size_t SlotBytes() { return sizeof(Thread) + sizeof(ucp::ThreadState) + sizeof(mpi::ThreadState); }
void OnSlotAdded(Thread& thread) { new (&ucp::StateOf(thread)) ucp::ThreadState; }
void OnSiteAdded() { cuda::LookForGpus(); }

void OnPollsEnded(Thread* thread) {
  mpi::last_poll = &mpi::no_poll;
  if (thread == nullptr || !thread->knows_mpi) return;
  for (mpi::KnownPoll& known : mpi::StateOf(*thread).known_polls) known.return_address = nullptr;
}

}  // namespace uctrace::agent::hooks
