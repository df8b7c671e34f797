// What the runtime and the threads tell the layers. agent/layers/hooks.cc says who listens.
#pragma once

#include <cstddef>

namespace uctrace::agent {
struct Thread;
}

namespace uctrace::agent::hooks {

bool OnSegmentCreated();  // False if there is too little room to record.
void OnRecordingStarted();
void OnExit(int status, void* unused);
void OnFork();  // In the child.
void OnModuleLoaded(const char* path);
void OnGpuDriverLoaded();  // Buffers have to be looked at from now on.

void BeforeThreadIsCreated();
void OnThreadStarted();
size_t SlotBytes();  // Of a Thread and the state that the layers keep behind it.
void OnSlotAdded(Thread& thread);
void OnSiteAdded();
// The calling thread's run of polls has ended. `thread` is null if it is no longer recorded.
void OnPollsEnded(Thread* thread);

}  // namespace uctrace::agent::hooks
