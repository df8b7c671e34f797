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

// In place of a large local array: MPI may be called on a fiber's stack of a few KiB.
template <typename T>
class HeapBuffer {
 public:
  explicit HeapBuffer(size_t count) : items_(TryAllocate<T>(count)) {}
  ~HeapBuffer() { free(items_); }
  HeapBuffer(const HeapBuffer&) = delete;
  HeapBuffer& operator=(const HeapBuffer&) = delete;

  explicit operator bool() const { return items_ != nullptr; }
  T* get() const { return items_; }

 private:
  T* items_;
};

}  // namespace uctrace::agent
