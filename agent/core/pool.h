// Spare objects of one thread. Any thread may give one back, and none is ever freed.
#pragma once

#include <atomic>

namespace uctrace::agent {

// T has the members `Pool<T>* pool` and `T* next_spare`.
template <typename T>
class Pool {
 public:
  // Null if there is no spare.
  T* TryTake() {
    if (own_ == nullptr && returned_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      own_ = returned_.exchange(nullptr, std::memory_order_acquire);
    }
    T* object = own_;
    if (object != nullptr) own_ = object->next_spare;
    return object;
  }

  // `own` is the calling thread's pool, or null if it has none.
  static void GiveBack(T& object, Pool* own) {
    if (own != nullptr && object.pool == own) [[likely]] {
      object.next_spare = own->own_;
      own->own_ = &object;
      return;
    }
    std::atomic<T*>& returned = object.pool->returned_;
    object.next_spare = returned.load(std::memory_order_relaxed);
    while (!returned.compare_exchange_weak(object.next_spare, &object, std::memory_order_release)) {
    }
  }

 private:
  T* own_ = nullptr;
  std::atomic<T*> returned_{nullptr};
};

}  // namespace uctrace::agent
