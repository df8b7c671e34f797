// From a 64-bit key to a number, for all threads. Nothing is ever erased, and finding takes no
// lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace uctrace::agent::application {

template <uint32_t kCapacity>
class SharedIndex {
 public:
  // The first number with this key that `fits`, or 0.
  template <typename Fits>
  [[gnu::always_inline]] uint32_t Find(uint64_t key, const Fits& fits) const {
    for (uint32_t index = Home(key);; index = (index + 1) % kSlots) {
      const uint32_t number = slots_[index].number.load(std::memory_order_acquire);
      if (number == 0 || (slots_[index].key == key && fits(number))) return number;
    }
  }

  [[gnu::always_inline]] uint32_t Find(uint64_t key) const {
    return Find(key, [](uint32_t /*number*/) { return true; });
  }

  // One thread at a time, unless it is full. `number` is not 0.
  void Add(uint64_t key, uint32_t number) {
    uint32_t index = Home(key);
    while (slots_[index].number.load() != 0) index = (index + 1) % kSlots;
    slots_[index].key = key;
    slots_[index].number.store(number);
    ++size_;
  }

  bool full() const { return size_.load(std::memory_order_relaxed) >= kCapacity; }

  // For when what the numbers stand for has run out of room.
  void Close() { size_ = kCapacity; }

 private:
  static constexpr uint32_t kSlots = 2 * kCapacity;

  struct Slot {
    uint64_t key = 0;
    std::atomic<uint32_t> number{0};
  };

  static uint32_t Home(uint64_t key) { return (key * 0x9e3779b97f4a7c15 >> 40) % kSlots; }

  std::array<Slot, kSlots> slots_{};
  std::atomic<uint32_t> size_{0};
};

}  // namespace uctrace::agent::application
