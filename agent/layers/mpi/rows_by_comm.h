// A thread's rows that each belong to a communicator, and are used again once that is gone.
#pragma once

#include <algorithm>

#include "agent/record/local_map.h"
#include "agent/runtime/recording.h"
#include "recorder/table_writer.h"

namespace uctrace::agent::mpi {

// The communicators that have a row, freed or not, as of its construction.
class KeptComms {
 public:
  KeptComms();
  bool Lacks(uint32_t comm) const {
    return numbers_ && comm != kNoComm && comm != kFreedComms &&
           !std::binary_search(numbers_.get(), numbers_.get() + size_, comm);
  }
  size_t size() const { return size_; }

 private:
  size_t size_;
  HeapBuffer<uint32_t> numbers_;
};

// Row has the members `comm` and `sequence`.
template <typename Row>
class RowsByComm {
 public:
  RowsByComm(abi::Table table, uint32_t slot, uint32_t cap)
      : rows_(segment, table, slot), cap_(ScaledCap(cap)) {}

  [[gnu::always_inline]] Row* Find(uint64_t first, uint64_t second) const {
    return map_.Find(first, second);
  }

  // Null if there is no room.
  Row* TryAdd(uint64_t first, uint64_t second, Row fresh) {
    if (!map_.TryMakeRoom()) return nullptr;
    Row* row = spare_count_ > 0 ? spares_[--spare_count_] : nullptr;
    if (row != nullptr) {
      const recorder::ScopedChange change(row->sequence);
      fresh.sequence = row->sequence;
      *row = fresh;
    } else if (rows_.size() < cap_) {
      row = rows_.TryAdd(fresh).row;
    }
    if (row != nullptr) map_.Add(first, second, row);
    return row;
  }

  // Whether Retire is worth its time before the next TryAdd. It then asks again only much later.
  bool IsDueToRetire() { return spare_count_ == 0 && --until_retiring_ <= 0; }

  // `retire` gets each row whose communicator is gone, and leaves it so that readers pass it over.
  template <typename OnRetire>
  void Retire(const KeptComms& kept, OnRetire retire) {
    free(std::exchange(spares_, TryAllocate<Row*>(map_.size())));
    map_.EraseIf([&](Row& row) {
      if (spares_ == nullptr || !kept.Lacks(row.comm)) return false;
      spares_[spare_count_++] = &row;
      return true;
    });
    // `retire` may add rows, which must not be those that it has yet to see.
    const size_t retired = std::exchange(spare_count_, 0);
    for (size_t i = 0; i < retired; ++i) retire(*spares_[i]);
    spare_count_ = retired;
    const size_t worth = std::max(map_.size(), kept.size()) / 2;
    until_retiring_ =
        static_cast<int64_t>(std::max(worth, kLeastBetween) - std::min(retired, kLeastBetween));
  }

 private:
  static constexpr size_t kLeastBetween = 256;

  LocalMap<Row> map_;
  recorder::TableWriter<Row> rows_;
  const uint32_t cap_;
  Row** spares_ = nullptr;
  size_t spare_count_ = 0;
  int64_t until_retiring_ = kLeastBetween;
};

}  // namespace uctrace::agent::mpi
