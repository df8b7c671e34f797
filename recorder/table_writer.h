// Appends rows to a table, chunk by chunk. One writer at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "recorder/abi.h"
#include "recorder/ordering.h"
#include "recorder/segment.h"

namespace uctrace::recorder {

template <typename Row>
struct RowRef {
  Row* row = nullptr;
  uint32_t id = 0;
};

// For rows that are added by Segment::TryAppendSpare.
struct InSpareRoom {};

template <typename Row>
class TableWriter {
 public:
  // `thread` is the slot that owns the rows, or 0.
  constexpr TableWriter(Segment& segment, abi::Table table, uint32_t thread = 0)
      : segment_(segment), table_(table), thread_(thread) {}
  constexpr TableWriter(Segment& segment, abi::Table table, InSpareRoom /*tag*/)
      : segment_(segment), table_(table), thread_(0), spare_(true) {}

  // The row is null if there is no room.
  RowRef<Row> TryAdd(const Row& row) { return TryAddAll({&row, 1}); }

  // The rows get consecutive ids. Returns the first.
  RowRef<Row> TryAddAll(std::span<const Row> rows) {
    const auto count = static_cast<uint32_t>(rows.size());
    if (!TryMakeRoom(count)) return {};
    const auto index = static_cast<uint32_t>(chunk_->used);
    Row* first = RowsOf<Row>(chunk_) + index;
    std::copy(rows.begin(), rows.end(), first);
    Publish(chunk_->used, uint64_t{index} + count);
    size_ += count;
    return {first, chunk_->first_id + index};
  }

  bool TryMakeRoom(uint32_t count) {
    if (chunk_ != nullptr && chunk_->used + count <= chunk_->capacity) return true;
    // Asking costs system calls, which a full tmpfs must not put on every later call.
    if (refused_) return false;
    const uint32_t capacity = std::max(count, std::clamp(size_, kFirstRows, kMostRows));
    abi::ChunkHeader* next = spare_ ? segment_.TryAppendSpare(table_, sizeof(Row), capacity)
                                    : segment_.TryAppend(table_, sizeof(Row), capacity, thread_);
    refused_ = next == nullptr;
    if (next != nullptr) chunk_ = next;
    return next != nullptr;
  }

  uint32_t size() const { return size_; }
  uint32_t thread() const { return thread_; }

 private:
  static constexpr uint32_t kFirstRows = std::max<uint32_t>(1, 2048 / sizeof(Row));
  static constexpr uint32_t kMostRows = std::max<uint32_t>(1, 32768 / sizeof(Row));

  Segment& segment_;
  abi::ChunkHeader* chunk_ = nullptr;
  abi::Table table_;
  uint32_t thread_;
  uint32_t size_ = 0;
  bool spare_ = false;
  bool refused_ = false;
};

}  // namespace uctrace::recorder
