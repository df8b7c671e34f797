#include "recorder/reader/table_view.h"

namespace uctrace::recorder {

TableView::TableView(const Snapshot& snapshot, abi::Table table, size_t row_size,
                     uint64_t& malformed) {
  uint64_t next_id = 1;
  for (const Chunk& chunk : snapshot.chunks) {
    if (chunk.header.table != table || chunk.rows.empty()) continue;
    const uint64_t end = uint64_t{chunk.header.first_id} + chunk.size();
    if (!HasPlausibleRows(chunk, row_size) || chunk.header.first_id < next_id || end > UINT32_MAX) {
      ++malformed;
      continue;
    }
    const auto count = static_cast<uint32_t>(chunk.size());
    parts_.push_back({&chunk, chunk.header.first_id, count, size_});
    size_ += count;
    next_id = end;
  }
}

const TableView::Part* TableView::PartOf(uint32_t id) const {
  const auto after = std::ranges::upper_bound(parts_, id, {}, &Part::first_id);
  if (after == parts_.begin()) return nullptr;
  const Part& part = *std::prev(after);
  return id - part.first_id < part.count ? &part : nullptr;
}

uint32_t TableView::IndexOf(uint32_t id) const {
  const Part* part = PartOf(id);
  return part == nullptr ? 0 : part->rows_before + (id - part->first_id) + 1;
}

std::optional<TableView::RowPosition> TableView::Find(uint32_t id) const {
  const Part* part = PartOf(id);
  if (part == nullptr) return std::nullopt;
  return RowPosition{part->chunk, id - part->first_id};
}

}  // namespace uctrace::recorder
