// One thread's sends that UCP has queued without issuing anything, oldest first.
#pragma once

#include <cstdint>

#include "agent/core/allocate.h"
#include "agent/ucp/pending.h"

namespace uctrace::agent::ucp {

// Entries are not removed when their sends end, which another thread may see; they go stale.
class UnsentQueue {
 public:
  void Push(PendingOp& send) {
    DropStale();
    if (size_ == capacity_ && !TryGrow()) {
      lost_ = true;
      return;
    }
    At(size_++) = {&send, send.record.ucx.ucp};
  }

  // An endpoint sends in order, so the oldest match on the same endpoint is the one. A match whose
  // endpoint is not known to be the same counts only if there is no other.
  PendingOp* Find(const Unsent& wanted) {
    DropStale();
    PendingOp* only = nullptr;
    uint32_t matches = 0;
    for (uint32_t i = 0; i < size_ && i < kMostSteps && !lost_; ++i) {
      PendingOp* send = At(i).Get();
      if (send == nullptr || !wanted.Fits(*send)) continue;
      if (send->endpoint != nullptr && send->endpoint->uct_endpoint == wanted.uct_endpoint)
        return send;
      only = send;
      ++matches;
    }
    return matches == 1 && size_ <= kMostSteps ? only : nullptr;
  }

 private:
  static constexpr uint32_t kMostSteps = 256;
  static constexpr uint32_t kMostEntries = 1 << 16;

  struct Entry {
    PendingOp* send;
    uint32_t number;

    PendingOp* Get() const {
      const bool live = send != nullptr && send->request != nullptr && !send->issued &&
                        send->record.ucx.ucp == number;
      return live ? send : nullptr;
    }
  };

  Entry& At(uint32_t i) const { return entries_[(first_ + i) & (capacity_ - 1)]; }

  void DropStale() {
    for (; size_ > 0 && At(0).Get() == nullptr; --size_) ++first_;
  }

  bool TryGrow() {
    const uint32_t capacity = capacity_ == 0 ? 64 : 2 * capacity_;
    Entry* entries = capacity > kMostEntries ? nullptr : TryAllocate<Entry>(capacity);
    if (entries == nullptr) return false;
    for (uint32_t i = 0; i < size_; ++i) entries[i] = At(i);
    free(std::exchange(entries_, entries));
    capacity_ = capacity;
    first_ = 0;
    return true;
  }

  Entry* entries_ = nullptr;
  uint32_t capacity_ = 0;
  uint32_t first_ = 0;
  uint32_t size_ = 0;
  bool lost_ = false;  // A send found no room, so "the oldest" and "the only" are unknown.
};

}  // namespace uctrace::agent::ucp
