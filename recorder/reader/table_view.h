// The rows of one table in a snapshot, by id and in order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "recorder/reader.h"

namespace uctrace::recorder {

// Zero-extends a short row and ignores the tail of a long one.
template <typename Row>
Row RowAt(const Chunk& chunk, size_t index) {
  Row row;
  const size_t size = chunk.header.row_size;
  const std::byte* bytes = chunk.rows.data() + index * size;
  if (size >= sizeof row) {
    std::memcpy(&row, bytes, sizeof row);
  } else {
    std::memset(&row, 0, sizeof row);
    std::memcpy(&row, bytes, size);
  }
  return row;
}

// Much shorter rows would let a small input grow without bound as it is extended.
inline bool HasPlausibleRows(const Chunk& chunk, size_t row_size) {
  return uint64_t{chunk.header.row_size} * 4 >= row_size;
}

class TableView {
 public:
  // Counts the chunks that it cannot use in `malformed`.
  TableView(const Snapshot& snapshot, abi::Table table, size_t row_size, uint64_t& malformed);

  uint32_t size() const { return size_; }

  // The row's place among all rows, from 1; 0 if there is no such row.
  uint32_t IndexOf(uint32_t id) const;

  struct RowPosition {
    const Chunk* chunk;
    uint32_t index;
  };
  // The chunk that holds the row, and the row's index in it.
  std::optional<RowPosition> Find(uint32_t id) const;

  // Calls visit(row, thread slot).
  template <typename Row, typename Visit>
  void ForEach(Visit visit) const {
    for (const Part& part : parts_) {
      for (uint32_t index = 0; index < part.count; ++index) {
        visit(RowAt<Row>(*part.chunk, index), part.chunk->header.thread);
      }
    }
  }

 private:
  struct Part {
    const Chunk* chunk;
    uint32_t first_id;
    uint32_t count;
    uint32_t rows_before;
  };
  const Part* PartOf(uint32_t id) const;

  std::vector<Part> parts_;  // By rising id.
  uint32_t size_ = 0;
};

}  // namespace uctrace::recorder
