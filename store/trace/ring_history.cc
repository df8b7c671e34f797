#include "store/trace/ring_history.h"

#include <algorithm>
#include <ranges>

#include "store/trace/codec.h"

namespace uctrace::store {

using model::GapCause;
using recorder::Chunk;

RingHistory::RingHistory(Chunk ring, std::span<const BlockPlace> traced, const TraceEnding& ending,
                         const model::OpTable& ops, int32_t tid)
    : ring_(std::move(ring)) {
  TraceEnding own = ending;
  AddTraced(traced, own);
  const size_t first_own = blocks_.size();
  AddHole(own.cause, next_, ring_.first_position, 0);
  // The file of a layer could not be read.
  const uint64_t held = ring_.header.used - std::min(ring_.header.used, ring_.first_position);
  const size_t holes = holes_.size();
  AddHole(GapCause::kDamaged, next_, next_ + held - std::min(held, ring_.size()), 0);
  AddOwnRows(ops);
  if (blocks_.size() > first_own) {
    for (Hole& hole : std::span(holes_).first(holes)) {
      if (hole.next_block == first_own) hole.end = blocks_[first_own].header.first_written;
    }
    if (holes_.size() > holes) holes_.back().start = blocks_[first_own].header.earliest;
  }
  // A change of thread names the writer of the records before it.
  for (Block& block : blocks_ | std::views::reverse) {
    block.tid = tid;
    if (block.header.writer != 0) tid = block.header.writer;
  }
}

void RingHistory::AddHole(GapCause cause, uint64_t position, uint64_t end_position, uint64_t end) {
  if (end_position <= position) return;
  const uint64_t start = blocks_.empty() ? 0 : blocks_.back().header.last_written;
  holes_.push_back({cause, position, end_position - position, start, end, blocks_.size()});
  next_ = end_position;
}

void RingHistory::AddTraced(std::span<const BlockPlace> traced, TraceEnding& ending) {
  const uint64_t end = ring_.first_position;
  uint64_t last_offset = 0;
  for (const BlockPlace& place : traced) {
    const BlockHeader& header = place.header;
    if (header.position < next_ || header.row_size != ring_.header.row_size ||
        header.records == 0 || header.records > MostRecordsOf(header.row_size)) {
      continue;
    }
    last_offset = place.body_offset;
    const uint64_t written = header.position < end ? header.first_written : 0;
    const uint64_t outrun = header.position - std::min(header.skipped, header.position - next_);
    AddHole(GapCause::kDamaged, next_, std::min(outrun, end), written);
    AddHole(GapCause::kOutrun, next_, std::min(header.position, end), written);
    if (header.position >= end) break;
    const auto wanted = static_cast<uint32_t>(std::min<uint64_t>(header.records, end - next_));
    blocks_.push_back({place, wanted, 0, /*in_file=*/true});
    next_ += wanted;
  }
  if (ending.end_of_damage > last_offset) ending.cause = GapCause::kDamaged;
}

void RingHistory::CopyOwnRows(size_t first, size_t count, Chunk& rows) const {
  const std::span own = std::span(ring_.rows).subspan(first * ring_.header.row_size);
  rows.rows.assign(own.data(), own.data() + count * ring_.header.row_size);
}

void RingHistory::AddOwnRows(const model::OpTable& ops) {
  const uint32_t most = MostRecordsOf(ring_.header.row_size);
  const size_t step = most != 0 ? most : kMostBlockRecords;
  Chunk rows{ring_.header};
  for (size_t first = 0; first < ring_.size(); first += step) {
    CopyOwnRows(first, std::min(step, ring_.size() - first), rows);
    rows.first_position = ring_.PositionOf(first);
    const BlockHeader header = DescribeRows(rows, ops);
    blocks_.push_back({{0, header}, header.records, 0, /*in_file=*/false, first});
  }
}

void RingHistory::Pack() {
  Chunk rows;
  for (Block& block : blocks_) {
    if (block.in_file) continue;
    CopyOwnRows(block.first_row, block.wanted, rows);
    Result<std::string> packed = EncodeRows(rows.rows, ring_.header.row_size);
    if (!packed) return;
    block.packed = std::move(*packed);
    block.packed.shrink_to_fit();
  }
  ring_.rows = std::vector<std::byte>();
}

Status RingHistory::Read(const Block& block, const File* file, Chunk& rows) const {
  const BlockHeader& lead = block.header;
  rows.header = ring_.header;
  rows.first_position = lead.position;
  rows.positions.clear();
  if (block.in_file) {
    const Result<std::string> body = file->Read(block.body_offset, lead.size);
    if (!body) return body.error();
    Status decoded = DecodeRows(*body, lead.records, lead.row_size, rows.rows);
    rows.rows.resize(size_t{block.wanted} * lead.row_size);
    return decoded;
  }
  if (!ring_.positions.empty()) {
    const std::span positions = std::span(ring_.positions).subspan(block.first_row, block.wanted);
    rows.positions.assign(positions.begin(), positions.end());
  }
  if (!block.packed.empty())
    return DecodeRows(block.packed, lead.records, lead.row_size, rows.rows);
  CopyOwnRows(block.first_row, block.wanted, rows);
  return Ok{};
}

}  // namespace uctrace::store
