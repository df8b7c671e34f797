#include "store/trace/writer.h"

#include <algorithm>

#include "recorder/abi_application.h"
#include "recorder/clock.h"
#include "recorder/reader/table_view.h"
#include "recorder/ring_record.h"
#include "store/trace/codec.h"

namespace uctrace::store {
namespace {

using recorder::ChunkPlace;

constexpr int kMostBlocksPerTurn = 8;  // Of one ring, while the others wait.
constexpr uint64_t kRoomForADump = 16 << 20;

uint64_t OldestWhole(const ChunkPlace& ring, uint64_t used) {
  const uint32_t capacity = ring.header.capacity;
  return used - std::min<uint64_t>(used, capacity - std::min(capacity, abi::kMostUnpublished));
}

// Once they are expanded.
uint32_t MostRecordsFrom(const ChunkPlace& ring) {
  const uint32_t size = ring.header.row_size;
  return MostRecordsOf(size == sizeof(abi::RingRecord) ? sizeof(abi::Record) : size);
}

uint32_t RecordsWorthABlock(const ChunkPlace& ring) {
  return std::min(MostRecordsFrom(ring), std::max(ring.header.capacity / 8, 1U));
}

bool IsSealed(const recorder::Chunk& rows, size_t index) {
  const auto record = recorder::RowAt<abi::Record>(rows, index);
  const size_t row_size = rows.header.row_size;
  const std::span payload =
      std::span(rows.rows).subspan(index * row_size, row_size).subspan(sizeof record);
  return record.bytes <= payload.size() && abi::PaddedSize(record.bytes) <= payload.size() &&
         record.application.value == abi::Seal(rows.PositionOf(index), record,
                                               payload.first(abi::PaddedSize(record.bytes)));
}

// A trace object's `used` also counts the rows that are only begun. Their writer may have lost its
// core, perhaps to this very thread, so such a row is waited for until the ring is half full.
void CutAtUnfinishedRow(uint64_t used, recorder::Chunk& rows) {
  for (size_t index = 0; index < rows.size(); ++index) {
    if (used - rows.PositionOf(index) >= rows.header.capacity / 2 || IsSealed(rows, index))
      continue;
    return rows.rows.resize(index * rows.header.row_size);
  }
}

}  // namespace

TraceWriter::TraceWriter(recorder::SegmentFile segment, const model::Process& outline, File file)
    : segment_(std::move(segment)),
      header_(segment_.ReadHeader()),
      ops_(outline.ops),
      start_time_(outline.start_time),
      file_(std::move(file)),
      progress_(FindProgress(file_, file_.size(), start_time_)) {}

Result<TraceWriter> TraceWriter::Open(int segment_fd, const model::Process& outline, File file) {
  Result<recorder::SegmentFile> segment = recorder::SegmentFile::Open(segment_fd);
  if (!segment) return segment.error();
  TraceWriter writer(std::move(*segment), outline, std::move(file));
  if (const Status cut = writer.file_.Truncate(writer.bytes()); !cut) return cut.error();
  return writer;
}

// False if they were overwritten meanwhile.
bool TraceWriter::TryCopy(const ChunkPlace& ring, uint64_t used, uint64_t next) {
  const uint64_t capacity = ring.header.capacity;
  const uint64_t oldest = OldestWhole(ring, used);
  // With a head start, or the next lap would follow at once and make countless small gaps.
  const uint64_t from = next >= oldest ? next : oldest + (used - oldest) / 4;
  const uint64_t count =
      std::min({used - from, uint64_t{MostRecordsFrom(ring)}, capacity - from % capacity});
  rows_.header = ring.header;
  rows_.first_position = from;
  rows_.rows.resize(count * ring.header.row_size);
  segment_.Read(ring.RowOffset(from % capacity), rows_.rows);
  const bool whole = OldestWhole(ring, segment_.ReadUsed(ring)) <= from;
  recorder::ExpandRing(header_.preamble, rows_);
  return count > 0 && whole && !segment_.error();
}

Status TraceWriter::AddBlock(uint32_t ring, const Room& room) {
  const Result<std::string> body = EncodeRows(rows_.rows, rows_.header.row_size);
  if (!body) return body.error();
  // The first also pays for the progress that ends this write, and for one that may end the file.
  const size_t progress = sizeof(BlockHeader) + (progress_.rings.size() + 1) * sizeof(RingProgress);
  const size_t closing = !batch_.empty() ? 0 : progress * (progress_.bytes == 0 ? 2 : 1);
  if (!room(sizeof(BlockHeader) + body->size() + closing)) {
    progress_.at_limit = true;
    return Ok{};
  }
  RingProgress& done = progress_.rings[ring];
  BlockHeader header = DescribeRows(rows_, *ops_);
  header.ring = ring;
  header.skipped = header.position - done.next;
  AppendBlock(header, *body, start_time_, batch_);
  if (header.skipped > 0) done.whole_since = header.position;
  done.next = header.position + header.records;
  done.kept += header.records;
  return batch_.size() >= kLongestWrite ? Write() : Ok{};
}

Status TraceWriter::Write() {
  Status written = AppendProgress(progress_, start_time_, batch_);
  if (written) written = file_.Append(batch_);
  batch_.clear();
  if (written) progress_.bytes = file_.size();
  return written;
}

// A trace that has used up the disk or a quota must not cost the dump.
void TraceWriter::GiveBackRoom() {
  progress_ = FindProgress(file_, bytes() - std::min(bytes() / 2, kRoomForADump), start_time_);
  progress_.at_limit = true;
  if (file_.Truncate(bytes())) static_cast<void>(Write());  // The first failure is the one to tell.
}

Result<double> TraceWriter::Drain(const Room& room) {
  has_backlog_ = false;
  if (stopped()) return 0.0;
  std::vector<ChunkPlace> rings = segment_.ChunksOf(abi::Table::kRing);
  rings.resize(std::min(rings.size(), kMostTracedRings));
  progress_.rings.resize(std::max(progress_.rings.size(), rings.size()));
  double fullest = 0;
  Status written = Ok{};
  for (uint32_t index = 0; index < rings.size(); ++index) {
    const ChunkPlace& ring = rings[index];
    const uint32_t least = RecordsWorthABlock(ring);
    for (int turn = 0; least > 0 && written && !stopped(); ++turn) {
      const uint64_t next = progress_.rings[index].next;
      const uint64_t used = segment_.ReadUsed(ring);
      if (used < next || used - next < least) break;
      const bool copied = turn < kMostBlocksPerTurn && TryCopy(ring, used, next);
      if (copied && abi::IsObjectRing(ring.header)) CutAtUnfinishedRow(used, rows_);
      if (copied && rows_.rows.empty()) break;
      fullest = std::max(fullest, static_cast<double>(used - next) / ring.header.capacity);
      if (turn == kMostBlocksPerTurn) {
        has_backlog_ = true;
        break;
      }
      if (copied) written = AddBlock(index, room);
    }
  }
  if (written && (!batch_.empty() || stopped())) written = Write();
  if (!written) {
    batch_.clear();
    GiveBackRoom();
    return written.error();
  }
  if (segment_.error()) return *segment_.error();
  return std::min(fullest, 1.0);
}

}  // namespace uctrace::store
