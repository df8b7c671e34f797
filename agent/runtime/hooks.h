// What the runtime and the threads tell the layers. agent/layers/hooks.cc says who listens.
#pragma once

namespace uctrace::agent {
struct Thread;
}

namespace uctrace::agent::hooks {

bool OnSegmentCreated();  // False if there is too little room to record.
void OnRecordingStarted();
void OnExit(int status, void* unused);
void OnFork();  // In the child.
void OnModuleLoaded(const char* path);

void BeforeThreadIsCreated();
void OnThreadStarted();
bool OnSlotAdded(Thread& thread);  // False if there is no memory.
void OnSiteAdded();
// The calling thread's run of polls has ended. `thread` is null if it is no longer recorded.
void OnPollsEnded(Thread* thread);

}  // namespace uctrace::agent::hooks
