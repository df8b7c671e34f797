// Operations in flight, by their library's handle. The nodes are linked through themselves, so the
// table has no memory of its own that a burst could make grow.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "agent/runtime/likely.h"
#include "recorder/ordering.h"

namespace uctrace::agent {

// The thread that alone makes calls, if MPI has been promised so and no other has turned up. Its
// calls need no atomic instruction.
inline constexpr char kManyThreads = 0;
inline constinit std::atomic<const void*> sole_thread{&kManyThreads};

[[gnu::always_inline]] inline bool IsSoleThread(const void* thread) {
  return VeryLikely(recorder::Holds(sole_thread, thread));
}

// T has the members `T* next` and `key()`.
template <typename T>
class HandleTable {
 public:
  // Calls `use` with the head of the key's chain, which no other thread changes meanwhile. It must
  // be brief, and call no library.
  template <typename Use>
  [[gnu::always_inline]] auto WithChain(const void* thread, uint64_t key, Use use) {
    if (IsSoleThread(thread)) return use(chains_[IndexOf(key)]);
    return WithLockedChain(IndexOf(key), use);
  }

  // For the sole thread.
  [[gnu::always_inline]] T*& ChainOf(uint64_t key) { return chains_[IndexOf(key)]; }

  // For any thread, of a key that no other thread adds meanwhile.
  [[gnu::always_inline]] bool IsSurelyAbsent(uint64_t key) const {
    return Likely(recorder::Load(chains_[IndexOf(key)]) == nullptr);
  }

  // Removes the newest node with this key. Null if there is none.
  [[gnu::always_inline]] T* Take(const void* thread, uint64_t key) {
    return WithChain(
        thread, key, [key](T * &head) __attribute__((always_inline)) { return Unlink(head, key); });
  }

  // Returns the node that had the key before, which is removed.
  [[gnu::always_inline]] T* Put(const void* thread, T& node) {
    return WithChain(
        thread, node.key(), [added = &node](T * &head) __attribute__((always_inline)) {
          added->next = std::exchange(head, added);
          return __builtin_expect(added->next == nullptr, 1) ? nullptr
                                                             : Unlink(added->next, added->key());
        });
  }

  [[gnu::always_inline]] static T* Unlink(T*& head, uint64_t key) {
    for (T** link = &head; *link != nullptr; link = &(*link)->next) {
      if (T* node = *link; node->key() == key) [[likely]] {
        *link = node->next;
        return node;
      }
    }
    return nullptr;
  }

 private:
  static constexpr int kBits = 15;
  // A holder that takes longer has been left for good, by a jump out of a signal handler.
  static constexpr int kMostYields = 1 << 22;

  struct alignas(64) Stripe {
    std::atomic<bool> held{false};
  };

  [[gnu::always_inline]] static size_t IndexOf(uint64_t key) {
    return static_cast<uint32_t>(key) * 0x9e3779b9 >> (32 - kBits);
  }

  template <typename Use>
  [[gnu::noinline, gnu::cold]] auto WithLockedChain(size_t index, Use use) {
    if (!IsSoleThread(&kManyThreads)) sole_thread = &kManyThreads;
    std::atomic<bool>& held = stripes_[index % stripes_.size()].held;
    for (int yields = 0; held.exchange(true, std::memory_order_acquire) && yields < kMostYields;
         ++yields) {
      sched_yield();
    }
    const auto result = use(chains_[index]);
    held.store(false, std::memory_order_release);
    return result;
  }

  std::array<T*, size_t{1} << kBits> chains_{};
  std::array<Stripe, 64> stripes_{};
};

}  // namespace uctrace::agent
