// The stores with which the writer keeps the promises of recorder/abi.h.
#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>

namespace uctrace::recorder {

// One untorn load of a word that another thread may store.
template <typename T>
[[gnu::always_inline]] inline T Load(const T& word) {
  T value;
  __atomic_load(&word, &value, __ATOMIC_RELAXED);
  return value;
}

// Whether such a word has this value.
template <typename T>
[[gnu::always_inline]] inline bool Holds(const std::atomic<T>& word,
                                         std::type_identity_t<T> value) {
#if defined(__x86_64__)
  // The compiler never compares with an atomic load in one instruction.
  bool same = false;
  asm volatile("cmp%z1 %2, %1"
               : "=@ccz"(same)
               : "m"(reinterpret_cast<const T&>(word)), "er"(value));
  return same;
#else
  return word.load(std::memory_order_relaxed) == value;
#endif
}

// One untorn store.
template <typename T>
[[gnu::always_inline]] inline void Store(T& word, std::type_identity_t<T> value) {
  __atomic_store(&word, &value, __ATOMIC_RELAXED);
}

// One untorn store that comes after all earlier ones.
template <typename T>
[[gnu::always_inline]] inline void Publish(T& word, std::type_identity_t<T> value) {
  __atomic_store(&word, &value, __ATOMIC_RELEASE);
}

// For a counter with one writer at a time.
template <typename T>
[[gnu::always_inline]] inline void Add(T& counter, std::type_identity_t<T> amount) {
#if defined(__x86_64__)
  // The compiler makes three instructions of an atomic store of a sum.
  asm volatile("add%z0 %1, %0" : "+m"(counter) : "er"(amount));
#else
  Store(counter, counter + amount);
#endif
}

// For a word with one writer at a time.
template <typename T>
[[gnu::always_inline]] inline void ClearBits(T& word, std::type_identity_t<T> bits) {
#if defined(__x86_64__)
  asm volatile("and%z0 %1, %0" : "+m"(word) : "ir"(static_cast<T>(~bits)));
#else
  Store(word, word & ~bits);
#endif
}

// For a counter with several writers. Returns the new value.
template <typename T>
inline T AddShared(T& counter, std::type_identity_t<T> amount) {
  return __atomic_add_fetch(&counter, amount, __ATOMIC_RELAXED);
}

// Keeps later stores behind earlier ones.
[[gnu::always_inline]] inline void OrderStores() {
#if defined(__x86_64__)
  std::atomic_signal_fence(std::memory_order_release);
#else
  std::atomic_thread_fence(std::memory_order_release);
#endif
}

// Keeps a row's sequence odd while the row changes.
class ScopedChange {
 public:
  [[gnu::always_inline]] explicit ScopedChange(uint32_t& sequence) : sequence_(sequence) {
    OrderStores();
    sequence_ |= 1;
    OrderStores();
  }
  [[gnu::always_inline]] ~ScopedChange() {
    OrderStores();
    Add(sequence_, 1);
  }
  ScopedChange(const ScopedChange&) = delete;
  ScopedChange& operator=(const ScopedChange&) = delete;

 private:
  uint32_t& sequence_;
};

}  // namespace uctrace::recorder
