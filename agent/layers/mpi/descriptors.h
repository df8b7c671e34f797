// What a call's raw arguments come to. A thread looks that up with one hash, however its sites go
// round their neighbours. Nothing is counted here, so the table may forget at any time.
#pragma once

#include <array>
#include <bit>
#include <span>

#include "agent/layers/mpi/invocation.h"
#include "agent/runtime/allocate.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {

struct DescriptorKey {
  uint64_t site = 0;  // The return address and the wrapper. 0 in a free slot.
  uint64_t rank = 0;  // A peer or a root. In the table, plus the handle_epoch.
  Word comm = 0;      // Handles are as they were passed, with an upper half that may mean nothing.
  Word datatype = 0;
  Word other = 0;  // Of a collective: its reduction, or its second datatype.
};

// A usual call finds only what was described for a wrapper whose definition is known, so it does
// not check that.
[[gnu::always_inline]] inline DescriptorKey KeyOfSite(const Invocation& invocation) {
  constexpr uint64_t kStride = 2 * Definition::kNumbers + 83;  // A shift would take a copy first.
  return {reinterpret_cast<uintptr_t>(invocation.return_address) * kStride +
          invocation.next->number};
}

// Nor does it find what was described once a GPU could be used.
[[gnu::always_inline]] inline DescriptorKey KeyOf(const Invocation& invocation, Word comm,
                                                  Word datatype, int32_t rank, Word other = 0) {
  return {KeyOfSite(invocation).site + (invocation.MayUseGpu() ? Definition::kNumbers : 0),
          static_cast<uint32_t>(rank), comm, datatype, other};
}

// Which of a key's words matter.
enum class KeyedBy : uint8_t { kSite, kMessage, kAll };

// A Descriptor has the members `DescriptorKey key` and `kKeyedBy`.
template <typename Descriptor>
class DescriptorTable {
 public:
  // Null unless it is there and no handle has been freed since it was filled.
  [[gnu::always_inline]] Descriptor* Find(const DescriptorKey& key) {
    Descriptor* slot = Home(key);
    for (const uint64_t rank = key.rank + handle_epoch;; ++slot) {
      if (Is(slot->key, key) && (kBySite || VeryLikely(slot->key.rank == rank))) return slot;
      if (recorder::Load(slot->key.site) == 0) return nullptr;  // Read again, to save a register.
    }
  }

  // The caller fills all but the key. Other descriptors may be gone after it.
  Descriptor& Claim(const DescriptorKey& key) {
    Descriptor* slot = &SlotFor(key);
    if (slot->key.site == 0) {
      // While it may grow, it stays so empty that few searches take a second step.
      if (++size_ * (homes_ < kMostHomes ? 8 : 2) >= homes_) MakeRoom();
      if (size_ <= kFew && respreads_left_ != 0 && &SlotFor(key) != Home(key)) Respread();
      slot = homes_ == 0 ? &unkept_ : &SlotFor(key);
    }
    *slot = {key};
    slot->key.rank += __atomic_load_n(&handle_epoch, __ATOMIC_ACQUIRE);
    return *slot;
  }

 private:
  static_assert(std::has_single_bit(sizeof(Descriptor)));
  static constexpr bool kBySite = Descriptor::kKeyedBy == KeyedBy::kSite;
  static constexpr uint64_t kFirstHomes = 64;
  static constexpr uint64_t kMostHomes = (2 << 20) / sizeof(Descriptor);
  static constexpr uint64_t kFew = 16;

  [[gnu::always_inline]] Descriptor* Home(const DescriptorKey& key) const {
    const uint64_t sum = key.comm + key.other + key.datatype * 2 + key.site + key.rank * 0x2545f491;
    return reinterpret_cast<Descriptor*>(reinterpret_cast<char*>(slots_) +
                                         (sum * spread_ >> 40 & offsets_));
  }

  // But for `rank`.
  [[gnu::always_inline]] static bool Is(const DescriptorKey& a, const DescriptorKey& b) {
    return VeryLikely(a.site == b.site) &&
           (kBySite || (VeryLikely(a.comm == b.comm) && VeryLikely(a.datatype == b.datatype))) &&
           (Descriptor::kKeyedBy != KeyedBy::kAll || VeryLikely(a.other == b.other));
  }

  // Also one of an earlier epoch.
  Descriptor& SlotFor(const DescriptorKey& key) {
    Descriptor* slot = Home(key);
    while (slot->key.site != 0 && !(Is(slot->key, key) && slot->key.rank % kEpochStep == key.rank))
      ++slot;
    return *slot;
  }

  // Empties the table, and makes it larger if it may be. It is less than half full, so with half as
  // many slots again no search runs off its end.
  void MakeRoom() {
    const uint64_t homes = std::max(kFirstHomes, 2 * homes_);
    size_ = 1;
    if (auto* larger = homes <= kMostHomes ? TryAllocate<Descriptor>(homes * 3 / 2) : nullptr) {
      if (homes_ != 0) free(slots_);
      slots_ = larger;
      homes_ = homes;
      offsets_ = (homes - 1) * sizeof(Descriptor);
    } else {
      Forget();
    }
  }

  // Among few descriptors, each is used often, and another hash is likely to leave each at home.
  void Respread() {
    --respreads_left_;
    spread_ = recorder::Mix(0, spread_) | 1;
    size_ = 1;
    Forget();
  }

  void Forget() {
    for (Descriptor& slot : std::span(slots_, homes_ * 3 / 2)) slot.key = {};
  }

  Descriptor* slots_ = &empty_;
  uint64_t offsets_ = 0;  // The bits that a home's offset may have.
  uint64_t spread_ = 0x9e3779b97f4a7c15;
  uint64_t homes_ = 0;
  uint64_t size_ = 0;
  uint64_t respreads_left_ = 16;
  Descriptor empty_{};
  Descriptor unkept_{};  // For when there is no memory.
};

// For one that is to serve the current call alone.
inline void Expire(DescriptorKey& key) { key.rank -= kEpochStep; }

struct Comm;

// Of a wait, test or start.
struct SiteDescriptor {
  static constexpr KeyedBy kKeyedBy = KeyedBy::kSite;
  DescriptorKey key;
  uint64_t head;  // Of its records.
  abi::SiteRow* site;
  uint64_t padding;  // To a power of two.
};

struct MessageDescriptor {
  static constexpr KeyedBy kKeyedBy = KeyedBy::kMessage;
  DescriptorKey key;
  uint64_t head;  // Of its records.
  uint64_t partner;
  abi::SiteRow* site;
  abi::PeerRow* totals;
  uint64_t type_size;
  uint64_t count_limit;  // From so many elements on, the size is unknown.
  uint32_t signature;
  uint32_t salt;  // Channels::SaltOf(partner).
  Comm* on;
  uint64_t padding[3];  // To a power of two.
};

struct CollectiveDescriptor {
  static constexpr KeyedBy kKeyedBy = KeyedBy::kAll;
  DescriptorKey key;
  bool own_size;                 // Each member accesses as much as it likes.
  bool counts_sent;              // The size that members agree on is that of its send buffer.
  std::array<uint8_t, 2> types;  // As in CollectiveSiteRow, until its first call has been counted.
  bool has_two_types;
  uint64_t kind;  // The part of `digest` that is the same for any size.
  Site site;
  Comm* on;
  abi::CommRow* row;     // One of the thread's own if the communicator is not known.
  uint64_t type_size;    // kUnknownBytes until a call has needed it.
  uint64_t count_limit;  // Below it, the size is simply a multiple of `type_size`.
  int64_t first_count;   // That of the site's first row, which no digest finds.
  abi::CollectiveSiteRow* first_totals;
  // The rest is for calls of so many elements.
  int64_t count;
  abi::RingRecord record;
  abi::CollectiveSignature signature;
  uint64_t digest;
  abi::CollectiveSiteRow* totals;
  uint64_t padding[6];
};

}  // namespace uctrace::agent::mpi
