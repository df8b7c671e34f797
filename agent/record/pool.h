// Spare objects of one thread. Any thread may give one back.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <utility>

#include "agent/runtime/allocate.h"

namespace uctrace::agent {

// T has the members `Pool<T>* pool`, `T* next` and `void* slab`.
template <typename T>
class Pool {
 public:
  // The spare that TryTake would give. Null if there is none.
  [[gnu::always_inline]] T* Peek() {
    if (own_ != nullptr) [[likely]]
      return own_;
    return own_ = returned_.exchange(nullptr, std::memory_order_acquire);
  }

  [[gnu::always_inline]] T* TryTake() {
    T* object = Peek();
    if (object != nullptr) [[likely]]
      own_ = object->next;
    return object;
  }

  // These three never look at what other threads have given back. The last is not for one that was
  // made for once.
  [[gnu::always_inline]] T* Top() const { return own_; }
  [[gnu::always_inline]] void Pop(T& top) { own_ = top.next; }
  [[gnu::always_inline]] void Push(T& object) { object.next = std::exchange(own_, &object); }

  // For when there is no spare. Only the first objects stay for good.
  [[gnu::noinline, gnu::cold]] T* TryMake() {
    if (kept_ == kMostKept) return TryMakeForOnce();
    ++kept_;
    T* object = TryNew<T>();
    if (object != nullptr) object->pool = this;
    return object;
  }

  // From a slab that goes back to the system with its last object, so that a burst leaves nothing.
  T* TryMakeForOnce() {
    if (slab_ == nullptr && !TryAddSlab()) return nullptr;
    T* object = new (&slab_->objects[in_slab_ * sizeof(T)]) T{};
    object->slab = slab_;
    if (++in_slab_ == kPerSlab) slab_ = nullptr;
    return object;
  }

  // `own` is the calling thread's pool.
  [[gnu::always_inline]] static void GiveBack(T& object, Pool& own) {
    if (object.pool != &own) [[unlikely]]
      return GiveBackForeign(object);
    own.Push(object);
  }

  // For a thread that has no pool.
  [[gnu::noinline, gnu::cold]] static void GiveBackForeign(T& object) {
    if (auto* slab = static_cast<Slab*>(object.slab)) {
      if (--slab->left == 0) munmap(slab, sizeof(Slab));
      return;
    }
    std::atomic<T*>& returned = object.pool->returned_;
    object.next = returned.load(std::memory_order_relaxed);
    while (!returned.compare_exchange_weak(object.next, &object, std::memory_order_release)) {
    }
  }

 private:
  static constexpr uint32_t kMostKept = 2048;
  static constexpr uint32_t kPerSlab = (256 << 10) / sizeof(T) - 1;

  struct Slab {
    std::atomic<uint32_t> left;  // Objects that have not been given back, or not been made.
    alignas(T) char objects[kPerSlab * sizeof(T)];
  };

  bool TryAddSlab() {
    const int saved = errno;
    void* memory =
        mmap(nullptr, sizeof(Slab), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved;
    if (memory == MAP_FAILED) return false;
    slab_ = static_cast<Slab*>(memory);
    slab_->left = kPerSlab;
    in_slab_ = 0;
    return true;
  }

  T* own_ = nullptr;
  std::atomic<T*> returned_{nullptr};
  Slab* slab_ = nullptr;
  uint32_t in_slab_ = 0;
  uint32_t kept_ = 0;
};

}  // namespace uctrace::agent
