// What a call's raw arguments come to. A thread looks that up with one hash, however its sites go
// round their neighbours. Nothing is counted here, so the table may forget at any time.
#pragma once

#include <cstring>

#include "agent/layers/mpi/invocation.h"
#include "agent/runtime/allocate.h"

namespace uctrace::agent::mpi {

struct DescriptorKey {
  uint64_t site = 0;  // KeyOfSite. 0 in a free slot.
  Word comm = 0;
  Word datatype = 0;
  uint64_t rest = 0;  // A peer or a root, and above that the handle_epoch. 0 is no epoch.
  Word other = 0;     // Of a collective: its reduction, or its second datatype.
};

[[gnu::always_inline]] inline DescriptorKey KeyOf(const Invocation& invocation, Word comm,
                                                  Word datatype, int32_t rank, Word other = 0) {
  return {KeyOfSite(invocation.op, invocation.return_address), library.Handle(comm),
          library.Handle(datatype),
          static_cast<uint32_t>(rank) | handle_epoch.load(std::memory_order_relaxed),
          library.Handle(other)};
}

// A Descriptor has the member `DescriptorKey key`, and says whether that `kHasOther`.
template <typename Descriptor>
class DescriptorTable {
 public:
  // Null unless it is there and no handle has been freed since it was filled.
  [[gnu::always_inline]] Descriptor* Find(const DescriptorKey& key) {
    for (uint32_t index = Hash(key);; ++index) {
      Descriptor& slot = slots_[index & mask_];
      if (VeryLikely(Is(slot.key, key) && slot.key.rest == key.rest)) return &slot;
      if (slot.key.site == 0) return nullptr;
    }
  }

  // The caller fills all but the key. Other descriptors may be gone after it.
  Descriptor& Claim(const DescriptorKey& key) {
    Descriptor* slot = &SlotFor(key);
    if (slot->key.site == 0) {
      if (2 * ++size_ > mask_) MakeRoom();
      slot = mask_ == 0 ? &unkept_ : &SlotFor(key);
    }
    *slot = {key};
    return *slot;
  }

 private:
  static constexpr uint64_t kFirstSlots = 64;
  static constexpr uint64_t kMostSlots = 16384;

  [[gnu::always_inline]] static uint32_t Hash(const DescriptorKey& key) {
    const auto sum = static_cast<uint32_t>(key.site + key.comm * 8 + key.datatype * 2 + key.other);
    return (sum + static_cast<uint32_t>(key.rest) * 0x2545f491) * 0x9e3779b9 >> 18;
  }

  // But for `rest`.
  [[gnu::always_inline]] static bool Is(const DescriptorKey& a, const DescriptorKey& b) {
    return VeryLikely(a.site == b.site) && VeryLikely(a.comm == b.comm) &&
           VeryLikely(a.datatype == b.datatype) &&
           (!Descriptor::kHasOther || VeryLikely(a.other == b.other));
  }

  // Also one of an earlier epoch.
  Descriptor& SlotFor(const DescriptorKey& key) {
    for (uint32_t index = Hash(key);; ++index) {
      Descriptor& slot = slots_[index & mask_];
      if (slot.key.site == 0 || (Is(slot.key, key) && IntOf(slot.key.rest) == IntOf(key.rest)))
        return slot;
    }
  }

  // Empties the table, and makes it larger if it may be.
  void MakeRoom() {
    const uint64_t slots = mask_ == 0 ? kFirstSlots : 2 * (mask_ + 1);
    size_ = 1;
    if (Descriptor* larger = slots <= kMostSlots ? TryAllocate<Descriptor>(slots) : nullptr) {
      if (mask_ != 0) free(slots_);
      slots_ = larger;
      mask_ = slots - 1;
    } else {
      for (uint64_t index = 0; index <= mask_; ++index) slots_[index].key = {};
    }
  }

  Descriptor* slots_ = &empty_;
  uint32_t mask_ = 0;
  uint64_t size_ = 0;
  Descriptor empty_{};
  Descriptor unkept_{};  // For when there is no memory.
};

// For one that is to serve the current call alone.
inline void Expire(DescriptorKey& key) { key.rest = static_cast<uint32_t>(key.rest); }

struct Comm;

struct MessageDescriptor {
  static constexpr bool kHasOther = false;
  DescriptorKey key;
  uint64_t head;  // Of its records.
  uint64_t partner;
  abi::SiteRow* site;
  abi::PeerRow* totals;
  uint64_t type_size;
  uint64_t count_limit;  // From so many elements on, the size is unknown.
  Comm* on;
  uint32_t signature;
};

struct CollectiveDescriptor {
  static constexpr bool kHasOther = true;
  DescriptorKey key;
  bool own_size;     // Each member accesses as much as it likes.
  bool counts_sent;  // The size that members agree on is that of its send buffer.
  Site site;
  Comm* on;
  abi::CommRow* row;   // One of the thread's own if the communicator is not known.
  uint64_t type_size;  // kUnknownBytes until a call has needed it.
  // The rest is for calls of so many elements.
  int64_t count;
  abi::RingRecord record;
  abi::CollectiveSignature signature;
  uint64_t digest;
  abi::CollectiveSiteRow* totals;
};

}  // namespace uctrace::agent::mpi
