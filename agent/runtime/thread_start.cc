#include "agent/runtime/thread_start.h"

#include <pthread.h>
#include <sys/stat.h>

#include "agent/record/thread.h"
#include "agent/runtime/hooks.h"
#include "agent/runtime/process_facts.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent {
namespace {

bool counting = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool started_by_library = false;

struct ThreadStart {
  void* (*function)(void*);
  void* argument;
  bool by_library;
};

// A new thread must not call free(), for which glibc would map an arena of 64 MiB. So what is
// passed to it is used again.
struct Handover {
  ThreadStart start;
  std::atomic<bool> taken;
  Handover* next;
};
std::atomic<Handover*> handovers{nullptr};

Handover* TryTakeHandover() {
  for (Handover* one = handovers; one != nullptr; one = one->next) {
    if (!one->taken.exchange(true)) return one;
  }
  auto* added = TryNew<Handover>(ThreadStart{}, true, handovers.load());
  while (added != nullptr && !handovers.compare_exchange_weak(added->next, added)) continue;
  return added;
}

void Count(const ThreadStart& start, int32_t change) {
  if (counting && !start.by_library && IsRecording()) {
    recorder::AddShared(segment.header().application_threads, static_cast<uint32_t>(change));
  }
}

// pthread_exit and cancellation unwind, and so run the destructor too.
struct RunningThread {
  ThreadStart start;

  ~RunningThread() {
    Count(start, -1);
    if (!start.by_library && IsRecording()) KeepDelayOfThread();
  }
};

void* RunThread(void* passed) {
  auto& handover = *static_cast<Handover*>(passed);
  const RunningThread running{handover.start};
  handover.taken = false;
  started_by_library = running.start.by_library;
  hooks::OnThreadStarted();
  return running.start.function(running.start.argument);
}

constinit Next<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> next_create(
    "pthread_create");

}  // namespace

void StartCountingThreads() {
  struct stat tasks {};
  counting = stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2;  // "." and "..".
  if (counting) segment.header().application_threads = static_cast<uint32_t>(tasks.st_nlink - 2);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
UCTRACE_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                  void* (*function)(void*), void* argument) noexcept {
  auto* create = next_create.Get();
  if (create == nullptr) return EAGAIN;
  if (!IsRecording()) return create(thread, attributes, function, argument);
  hooks::BeforeThreadIsCreated();
  const bool in_call = current_thread != nullptr && current_thread->IsInCall();
  const ThreadStart start{function, argument, started_by_library || in_call};
  Count(start, 1);
  Handover* passed = TryTakeHandover();
  if (passed != nullptr) passed->start = start;
  const int error = passed == nullptr ? create(thread, attributes, function, argument)
                                      : create(thread, attributes, RunThread, passed);
  if (error != 0) {
    Count(start, -1);
    if (passed != nullptr) passed->taken = false;
  }
  return error;
}

}  // namespace uctrace::agent
