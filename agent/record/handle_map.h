// From a library's handle to the agent's notes on it, for all threads and without a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/runtime/allocate.h"
#include "agent/runtime/likely.h"
#include "recorder/ordering.h"

namespace uctrace::agent {

// Linear probing within a short window. Entries never move: when a window is full, a larger level
// is put in front of the old ones. A slot remembers how far its keys have reached, so erasing needs
// no tombstones. Keys are not 0. The map does not own its values.
//
// Every miss searches all levels, so a map that may grow large starts large. The first level lies
// in the map itself, and only the pages of it that are used take memory.
template <typename T, uint32_t kFirstBits = 8>
class HandleMap {
 public:
  [[gnu::always_inline]] T* Find(uint64_t key) const {
    T* value = nullptr;
    return TryFindInFirstLevel(key, value) && value != nullptr ? value : FindElsewhere(key);
  }

  // It makes no call. The value may be null only while another thread adds or erases the same key.
  [[gnu::always_inline]] bool TryFindInFirstLevel(uint64_t key, T*& value) const {
    const Slot* slot = &first_slots_[Spread(key) >> (32 - kFirstBits)];
    if (!Likely(recorder::Holds(slot->key, key))) {
      const Slot* last = slot + slot->reach.load(std::memory_order_relaxed);
      do {
        if (slot++ == last) return false;
      } while (!recorder::Holds(slot->key, key));
    }
    value = slot->value.load(std::memory_order_acquire);
    return true;
  }

  struct Insertion {
    bool stored = false;
    T* replaced = nullptr;
  };

  Insertion Insert(uint64_t key, T* value) {
    Found old = Locate(key);
    if (old.value != nullptr && old.slot->value.compare_exchange_strong(old.value, value)) {
      return {true, old.value};
    }
    return {TryAdd(key, value), nullptr};
  }

  // For a key that is known to be absent.
  bool TryAdd(uint64_t key, T* value) {
    Level* level = newest_.load(std::memory_order_acquire);
    while (level == nullptr || !level->TryClaim(key, value)) {
      level = TryGrow(level);
      if (level == nullptr) return false;
    }
    return true;
  }

  // Removes the key and returns its value; with `only`, just if that is still its value.
  T* Erase(uint64_t key, const T* only = nullptr) {
    Found found = Locate(key);
    if (found.value == nullptr || (only != nullptr && found.value != only) ||
        !found.slot->value.compare_exchange_strong(found.value, nullptr)) {
      return nullptr;
    }
    found.slot->key.store(0, std::memory_order_release);
    return found.value;
  }

 private:
  static constexpr uint32_t kWindow = 16;
  static constexpr uint32_t kMostBits = 23;

  struct Slot {
    std::atomic<uint64_t> key;
    std::atomic<T*> value;  // Null while the slot is being claimed or given up.
    std::atomic<uint32_t> reach;
  };

  struct Found {
    Slot* slot = nullptr;
    T* value = nullptr;
  };

  [[gnu::always_inline]] static uint32_t Spread(uint64_t key) {
    return static_cast<uint32_t>(key) * 0x9e3779b9;
  }

  struct Level {
    Slot* slots;
    uint32_t shift;
    Level* older;

    Slot* Home(uint64_t key) const { return slots + (Spread(key) >> shift); }

    bool TryClaim(uint64_t key, T* value) const {
      Slot* home = Home(key);
      for (uint32_t step = 0; step < kWindow; ++step) {
        uint64_t free = 0;
        if (home[step].key.load(std::memory_order_relaxed) != 0 ||
            !home[step].key.compare_exchange_strong(free, key)) {
          continue;
        }
        uint32_t reach = home->reach.load(std::memory_order_relaxed);
        while (reach < step && !home->reach.compare_exchange_weak(reach, step)) {
        }
        home[step].value.store(value, std::memory_order_release);
        return true;
      }
      return false;
    }
  };

  [[gnu::always_inline]] Found Locate(uint64_t key) const {
    for (const Level* level = newest_.load(std::memory_order_acquire); level != nullptr;
         level = level->older) {
      Slot* home = level->Home(key);
      Slot* slot = home;
      do {
        if (slot->key.load(std::memory_order_acquire) == key) [[likely]] {
          T* value = slot->value.load(std::memory_order_acquire);
          if (value != nullptr) [[likely]]
            return {slot, value};
        }
      } while (++slot <= home + home->reach.load(std::memory_order_relaxed));
    }
    return {};
  }

  [[gnu::noinline, gnu::cold]] T* FindElsewhere(uint64_t key) const { return Locate(key).value; }

  [[gnu::noinline]] Level* TryGrow(Level* full) {
    const uint32_t bits = full == nullptr ? kFirstBits : 32 - full->shift + 3;
    if (bits > kMostBits) return nullptr;
    Slot* slots =
        full == nullptr ? first_slots_.data() : TryAllocate<Slot>((size_t{1} << bits) + kWindow);
    Level* level = slots == nullptr ? nullptr : TryNew<Level>(slots, 32 - bits, full);
    if (level != nullptr && newest_.compare_exchange_strong(full, level)) return level;
    if (slots != first_slots_.data()) free(slots);
    free(level);
    return level == nullptr ? nullptr : full;  // Another thread has grown it.
  }

  std::atomic<Level*> newest_{nullptr};
  std::array<Slot, (size_t{1} << kFirstBits) + kWindow> first_slots_{};
};

}  // namespace uctrace::agent
