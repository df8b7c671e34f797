// One thread's history.
#pragma once

#include <cstdint>
#include <new>

#include "recorder/abi.h"
#include "recorder/folded.h"
#include "recorder/ordering.h"
#include "recorder/segment.h"

namespace uctrace::recorder {

class RingWriter {
 public:
  static constexpr uint32_t kMinCapacity = 16;

  // `capacity` is a power of two. It is halved until the ring finds room.
  bool TryCreate(Segment& segment, uint32_t capacity, uint32_t thread) {
    for (; capacity >= kMinCapacity; capacity /= 2) {
      if (auto* chunk =
              segment.TryAppend(abi::Table::kRing, sizeof(abi::Record), capacity, thread)) {
        Use(chunk);
        return true;
      }
    }
    return false;
  }

  // Instead of TryCreate, for a new chunk.
  void Use(abi::ChunkHeader* chunk) {
    chunk_ = chunk;
    records_ = RowsOf<abi::Record>(chunk);
    mask_ = chunk->capacity - 1;
  }

  // The next record, holding stale bytes. Readers ignore it until Commit.
  [[gnu::always_inline]] abi::Record& Begin() { return At(used_); }

  [[gnu::always_inline]] void Commit() { PublishUpTo(used_ + 1); }

  [[gnu::always_inline]] void Append(const abi::Record& record) {
    Begin() = record;
    Commit();
  }

  // `fill` writes one record that stands for so many.
  template <typename Fill>
  [[gnu::always_inline]] void AppendFolded(uint32_t records, Fill fill) {
    const uint64_t end = used_ + records;
    auto& place = At(end - 1);
    fill(*new (&place) abi::FoldedRecord);
    PublishUpTo(end);
  }

  // The newest record but `back`, as it lies in the ring.
  const abi::Record& Recent(uint32_t back) const { return records_[(used_ - 1 - back) & mask_]; }

  uint64_t used() const { return used_; }
  uint32_t capacity() const { return static_cast<uint32_t>(mask_ + 1); }

 private:
  [[gnu::always_inline]] abi::Record& At(uint64_t position) {
    abi::Record* record = records_ + (position & mask_);
    // A ring is larger than the near caches. Steps of one, two or three all land this far ahead.
    __builtin_prefetch(reinterpret_cast<char*>(record) + 30 * sizeof *record, 1);
    return *record;
  }

  [[gnu::always_inline]] void PublishUpTo(uint64_t end) {
    used_ = end;
    Publish(chunk_->used, end);
    OrderStores();  // The next record overwrites one that readers give up only on seeing this.
  }

  abi::ChunkHeader* chunk_ = nullptr;
  abi::Record* records_ = nullptr;
  uint64_t mask_ = 0;
  uint64_t used_ = 0;  // As in the chunk, one load nearer.
};

}  // namespace uctrace::recorder
