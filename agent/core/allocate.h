// Private memory for the agent's slow paths. Running out is a reason to record less, never to
// throw.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

namespace uctrace::agent {

// Zeroed; null if there is no memory.
template <typename T>
T* TryAllocate(size_t count) {
  const int saved = errno;
  void* memory = calloc(count, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  errno = saved;
  return static_cast<T*>(memory);
}

template <typename T, typename... Arguments>
T* TryNew(Arguments&&... arguments) {
  T* memory = TryAllocate<T>(1);
  return memory == nullptr ? nullptr : new (memory) T{std::forward<Arguments>(arguments)...};
}

}  // namespace uctrace::agent
