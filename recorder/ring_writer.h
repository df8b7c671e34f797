// One thread's history.
#pragma once

#include "recorder/ordering.h"
#include "recorder/segment.h"

namespace uctrace::recorder {

inline constexpr uint32_t kLeastRingCapacity = 16;

template <typename Row>
class RingWriter {
 public:
  // `capacity` is a power of two. It is halved until the ring leaves `margin` bytes of room, which
  // the smallest need not.
  bool TryCreate(Segment& segment, uint32_t capacity, uint32_t thread, uint64_t margin = 0) {
    for (; capacity >= kLeastRingCapacity; capacity /= 2) {
      if (auto* chunk = segment.TryAppend(abi::Table::kRing, sizeof(Row), capacity, thread,
                                          capacity > kLeastRingCapacity ? margin : 0)) {
        Use(chunk);
        return true;
      }
    }
    return false;
  }

  // Instead of TryCreate, for a new chunk.
  void Use(abi::ChunkHeader* chunk) {
    chunk_ = chunk;
    mask_ = chunk->capacity - 1;
  }

  // `fill` gets the next row, which holds stale bytes.
  template <typename Fill>
  [[gnu::always_inline]] void Write(Fill fill) {
    abi::ChunkHeader* chunk = chunk_;
    char* row = RowsOf<char>(chunk) + (chunk->used & mask_) * row_size_;
    fill(*reinterpret_cast<Row*>(row));
    OrderStores();
    Add(chunk->used, 1);
    OrderStores();  // The next record overwrites one that readers give up only on seeing this.
  }

  [[gnu::always_inline]] void Append(const Row& row) {
    Write([&](Row & next) __attribute__((always_inline)) { next = row; });
  }

  // The newest row but `back`.
  Row& Recent(uint32_t back) const { return RowsOf<Row>(chunk_)[(used() - 1 - back) % capacity()]; }
  uint64_t used() const { return chunk_->used; }
  uint32_t capacity() const { return chunk_->capacity; }

 private:
  abi::ChunkHeader* chunk_ = nullptr;
  uint64_t mask_ = 0;
  uint64_t row_size_ = sizeof(Row);  // Multiplying by a constant would take more instructions.
};

}  // namespace uctrace::recorder
