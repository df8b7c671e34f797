// From a pair of words to a pointer, for one thread.
#pragma once

#include <cstdint>

#include "agent/runtime/allocate.h"

namespace uctrace::agent {

template <typename T>
class LocalMap {
 public:
  [[gnu::always_inline]] T* Find(uint64_t first, uint64_t second) const {
    return SlotFor(first, second).value;
  }

  // Call it before making a value, so that none is made that cannot be found again.
  bool TryMakeRoom() {
    if (2 * (size_ + 1) <= mask_) return true;
    const uint64_t capacity = mask_ == 0 ? 64 : 2 * (mask_ + 1);
    Slot* fresh = TryAllocate<Slot>(capacity);
    if (fresh == nullptr) return false;
    Slot* old = std::exchange(slots_, fresh);
    const uint64_t old_mask = std::exchange(mask_, capacity - 1);
    if (old_mask == 0) return true;
    for (const Slot* slot = old; slot <= old + old_mask; ++slot) {
      if (slot->value != nullptr) SlotFor(slot->first, slot->second) = *slot;
    }
    free(old);
    return true;
  }

  // The key is absent, and TryMakeRoom has succeeded.
  void Add(uint64_t first, uint64_t second, T* value) {
    SlotFor(first, second) = {first, second, value};
    ++size_;
  }

  // `unwanted` gets each value, and must not use the map.
  template <typename Unwanted>
  void EraseIf(Unwanted unwanted) {
    // From just behind a gap, so that no key is put back before those that it had to pass.
    uint64_t gap = 0;
    while (slots_[gap].value != nullptr) ++gap;
    for (uint64_t step = 1; step <= mask_; ++step) {
      const Slot slot = std::exchange(slots_[(gap + step) & mask_], {});
      if (slot.value == nullptr) continue;
      if (unwanted(*slot.value)) {
        --size_;
      } else {
        SlotFor(slot.first, slot.second) = slot;
      }
    }
  }

  uint64_t size() const { return size_; }

 private:
  struct Slot {
    uint64_t first;
    uint64_t second;
    T* value;
  };

  [[gnu::always_inline]] Slot& SlotFor(uint64_t first, uint64_t second) const {
    uint64_t index = ((first + second * 0x632be59bd9b4e019) * 0x9e3779b97f4a7c15) >> 40;
    for (;; ++index) {
      Slot& slot = slots_[index & mask_];
      if ((slot.first == first && slot.second == second) || slot.value == nullptr) return slot;
    }
  }

  static inline Slot empty_{};
  Slot* slots_ = &empty_;
  uint64_t mask_ = 0;
  uint64_t size_ = 0;
};

}  // namespace uctrace::agent
