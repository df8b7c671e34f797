// Private memory for the agent's slow paths. Running out is a reason to record less, never to
// throw.
#pragma once

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <utility>

#include "agent/runtime/likely.h"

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

// An array that may be outgrown, and does not keep the size of one burst for good.
template <typename T>
class Scratch {
 public:
  // Null if there is no memory. What it gave before is no longer valid.
  [[gnu::always_inline]] T* TryGet(size_t count) { return Holds(count) ? items_ : Resize(count); }

  [[gnu::always_inline]] bool Holds(size_t count) const {
    return Likely(count - least_ < capacity_);
  }
  [[gnu::always_inline]] T* items() const { return items_; }

  // For memory that someone may still write to.
  void Abandon() { *this = {}; }

 private:
  static constexpr size_t kMostKept = (64 << 10) / sizeof(T);

  [[gnu::noinline]] T* Resize(size_t count) {
    const size_t size = std::bit_ceil(count + 1);
    free(std::exchange(items_, TryAllocate<T>(size)));
    least_ = size > kMostKept ? size / 64 : 0;
    capacity_ = items_ == nullptr ? 0 : size - least_;
    return items_;
  }

  T* items_ = nullptr;
  size_t least_ = 0;     // It serves this many items,
  size_t capacity_ = 0;  // and fewer than so many more.
};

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
  void Reset() { free(std::exchange(items_, nullptr)); }

 private:
  T* items_;
};

}  // namespace uctrace::agent
