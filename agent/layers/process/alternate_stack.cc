// Gives threads a stack for signal handlers, since one that has overflowed its own has no room.
#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <csignal>

#include "agent/layers/process/process.h"

namespace uctrace::agent::process {
namespace {

// The previous handlers run on it too, and were written for a whole stack. Only the pages that a
// handler touches take memory.
constexpr size_t kStackBytes = 1 << 20;
constexpr size_t kGuardBytes = 64 << 10;

pthread_once_t key_once = PTHREAD_ONCE_INIT;
pthread_key_t key;
bool has_key = false;

void Release(void* mapping) {
  stack_t current{};
  if (sigaltstack(nullptr, &current) != 0) return;
  const stack_t none{nullptr, SS_DISABLE, 0};
  const bool ours = current.ss_sp == static_cast<char*>(mapping) + kGuardBytes;
  if (!ours || sigaltstack(&none, nullptr) == 0) munmap(mapping, kGuardBytes + kStackBytes);
}

void AddAlternateStack() {
  stack_t current{};
  if (sigaltstack(nullptr, &current) != 0 || (current.ss_flags & SS_DISABLE) == 0) return;
  pthread_once(&key_once, [] { has_key = pthread_key_create(&key, Release) == 0; });
  if (!has_key || pthread_getspecific(key) != nullptr) return;
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) return;
  const stack_t stack{static_cast<char*>(mapping) + kGuardBytes, 0, kStackBytes};
  if (mprotect(stack.ss_sp, kStackBytes, PROT_READ | PROT_WRITE) != 0 ||
      sigaltstack(&stack, nullptr) != 0 || pthread_setspecific(key, mapping) != 0) {
    Release(mapping);
  }
}

}  // namespace

void EnsureAlternateStack() {
  const int saved = errno;
  AddAlternateStack();
  errno = saved;
}

}  // namespace uctrace::agent::process
