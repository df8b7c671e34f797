// One thread's history.
#pragma once

#include <cstdint>

#include "recorder/abi.h"
#include "recorder/ordering.h"
#include "recorder/segment.h"

namespace uctrace::recorder {

class RingWriter {
 public:
  static constexpr uint32_t kMinCapacity = 16;

  // `capacity` is a power of two. It is halved until the ring finds room.
  bool TryCreate(Segment& segment, uint32_t capacity, uint32_t thread) {
    for (; capacity >= kMinCapacity; capacity /= 2) {
      chunk_ = segment.TryAppend(abi::Table::kRing, sizeof(abi::Record), capacity, thread);
      if (chunk_ != nullptr) {
        mask_ = capacity - 1;
        return true;
      }
    }
    return false;
  }

  // The next record, holding stale bytes. Readers ignore it until Commit.
  [[gnu::always_inline]] abi::Record& Begin() {
    return RowsOf<abi::Record>(chunk_)[chunk_->used & mask_];
  }

  [[gnu::always_inline]] void Commit() {
    Publish(chunk_->used, chunk_->used + 1);
    OrderStores();  // The next record overwrites one that readers give up only on seeing this.
  }

  [[gnu::always_inline]] void Append(const abi::Record& record) {
    Begin() = record;
    Commit();
  }

  uint64_t published() const { return chunk_->used; }
  uint32_t capacity() const { return static_cast<uint32_t>(mask_ + 1); }

 private:
  abi::ChunkHeader* chunk_ = nullptr;
  uint64_t mask_ = 0;
};

}  // namespace uctrace::recorder
