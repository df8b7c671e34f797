// Copies a segment whose writer may be running, and discards what changed meanwhile.
#include <algorithm>
#include <cstring>
#include <new>

#include "recorder/abi_application.h"
#include "recorder/clock.h"
#include "recorder/packing.h"
#include "recorder/reader.h"
#include "recorder/reader/format1.h"
#include "recorder/reader/ring_summary.h"
#include "recorder/reader/segment_file.h"
#include "recorder/reader/table_view.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

// A row exists before anything refers to it. So if tables are read before those that they refer
// to, every id resolves. The header belongs between the two lists.
constexpr std::array kReferringTables = {
    Table::kThread,          Table::kAwaited,     Table::kErrors, Table::kRequests,
    Table::kLiveRequests,    Table::kChannels,    Table::kPeers,  Table::kTraffic,
    Table::kCollectiveSites, Table::kHandleSites, Table::kComms,  Table::kLabelTotals,
    Table::kGpuTraffic,      Table::kException,   Table::kOutput, Table::kWindows,
    Table::kScheduling};
constexpr std::array kReferredTables = {
    Table::kUcpEndpoints, Table::kUctEndpoints, Table::kInterfaces, Table::kHandlers,
    Table::kSites,        Table::kScriptSites,  Table::kCallers,    Table::kRanges,
    Table::kObjects,      Table::kLabels,       Table::kGpus,       Table::kModules,
    Table::kFacts,        Table::kOps,          Table::kLayers,     Table::kSignatures,
    Table::kTagMasks,     Table::kStrings};
static_assert(kReferringTables.size() + kReferredTables.size() + 7 == abi::kTableLimit - 1,
              "the lists lack only the rings, their two summaries and the four tables of a crash");

constexpr int kRowAttempts = 16;
constexpr int kRingAttempts = 8;
constexpr uint64_t kFirstPiece = 64;  // Records.
constexpr uint64_t kLargestPiece = 4096;

// Where a row's sequences are. The lowest bit of each is set during a change.
std::vector<size_t> SequenceOffsets(const abi::ChunkHeader& chunk) {
  std::vector<size_t> offsets;
  if (chunk.table == Table::kThread) offsets = {0, offsetof(abi::ThreadRow, poll_sequence)};
  if (chunk.table == Table::kRequests || chunk.table == Table::kLiveRequests ||
      chunk.table == Table::kComms || chunk.table == Table::kErrors ||
      chunk.table == Table::kCrash || chunk.table == Table::kException ||
      chunk.table == Table::kPeers || chunk.table == Table::kWindows) {
    offsets = {0};
  }
  if (chunk.table == Table::kChannels) offsets = {offsetof(abi::ChannelRow, sequence)};
  if (chunk.table == Table::kCollectiveSites)
    offsets = {offsetof(abi::CollectiveSiteRow, sequence)};
  std::erase_if(offsets, [&](size_t offset) { return offset + sizeof(uint32_t) > chunk.row_size; });
  return offsets;
}

uint32_t WordAt(std::span<const std::byte> bytes, size_t offset) {
  uint32_t word = 0;
  if (offset + sizeof word <= bytes.size()) std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

void MarkUnsettled(std::byte& sequence) { sequence |= std::byte{1}; }

// A burst leaves many free rows, and the writer's notes are of no use.
void KeepRequestsInUse(Chunk& chunk) {
  const bool packed = std::exchange(chunk.header.table, Table::kRequests) == Table::kLiveRequests;
  std::vector<std::byte> kept;
  for (size_t index = 0; index < chunk.size(); ++index) {
    const abi::RequestRow row = packed ? abi::Unpack(RowAt<abi::LiveRequest>(chunk, index))
                                       : RowAt<abi::RequestRow>(chunk, index);
    if (row.state == abi::RequestState::kFree && row.sequence % 2 == 0) continue;
    const std::span bytes = std::as_bytes(std::span(&row, 1));
    kept.insert(kept.end(), bytes.begin(), bytes.end());
  }
  chunk.rows = std::move(kept);
  chunk.header.row_size = sizeof(abi::RequestRow);
  chunk.header.used = chunk.size();
}

class Copier {
 public:
  explicit Copier(SegmentFile& file) : file_(file) {}

  Snapshot Copy(Parts parts) {
    for (const ChunkPlace& ring : file_.ChunksOf(Table::kRing)) {
      snapshot_.chunks.push_back(parts == Parts::kTables ? CopyRingHead(ring) : CopyRing(ring));
    }
    for (const Table table : kReferringTables) CopyTable(table);
    CopyCrash();
    snapshot_.header = file_.ReadHeader();
    for (const Table table : kReferredTables) CopyTable(table);
    snapshot_.taken = SampleClocks(snapshot_.header.clock);
    for (Chunk& chunk : snapshot_.chunks) ExpandRing(snapshot_.header.preamble, chunk);
    snapshot_.parts = parts;
    snapshot_.malformed_chunks = file_.malformed_chunks();
    return std::move(snapshot_);
  }

 private:
  // The writer may be halfway through the records after `head`, which take the oldest ones' places.
  static uint64_t MostWhole(const ChunkPlace& ring) {
    return ring.header.capacity - std::min(ring.header.capacity, abi::kMostUnpublished);
  }

  static uint64_t OldestWhole(const ChunkPlace& ring, uint64_t head) {
    return head - std::min(head, MostWhole(ring));
  }

  Chunk CopyRingHead(const ChunkPlace& ring) {
    Chunk copy{ring.header};
    copy.header.used = file_.ReadUsed(ring);
    copy.first_position = OldestWhole(ring, copy.header.used);
    return copy;
  }

  Chunk CopyRing(const ChunkPlace& ring) {
    Chunk best = TryCopyRing(ring);
    // A reader that loses its processor for a moment is lapped, and is luckier the next time.
    for (int attempt = 1; attempt < kRingAttempts; ++attempt) {
      if (best.size() >= std::min<uint64_t>(best.header.used, ring.header.capacity / 8)) break;
      Chunk other = TryCopyRing(ring);
      if (other.size() > best.size()) best = std::move(other);
    }
    return best;
  }

  // Newest first: those records matter most, and the writer destroys the oldest.
  Chunk TryCopyRing(const ChunkPlace& ring) {
    const uint64_t capacity = ring.header.capacity;
    const uint64_t row_size = ring.header.row_size;
    Chunk copy = CopyRingHead(ring);
    const uint64_t count = copy.header.used - copy.first_position;
    copy.rows.reserve(count * std::max(row_size, sizeof(abi::Record)));  // For ExpandRing.
    copy.rows.resize(count * row_size);
    // Faulting those pages in takes as long as a fast writer needs for a lap.
    if (count == MostWhole(ring))
      copy.header.used = std::max(copy.header.used, file_.ReadUsed(ring));

    const uint64_t begin = copy.header.used - count;
    uint64_t kept = copy.header.used;
    for (uint64_t piece = kFirstPiece; kept > begin; piece = std::min(2 * piece, kLargestPiece)) {
      const uint64_t until_wrap = (kept - 1) % capacity + 1;
      const uint64_t length = std::min({piece, kept - begin, until_wrap});
      const uint64_t from = kept - length;
      file_.Read(ring.RowOffset(from % capacity),
                 std::span(copy.rows).subspan((from - begin) * row_size, length * row_size));
      kept = std::clamp(OldestWhole(ring, file_.ReadUsed(ring)), from, kept);
      if (kept != from) break;
    }
    copy.rows.erase(copy.rows.begin(),
                    copy.rows.begin() + static_cast<ptrdiff_t>((kept - begin) * row_size));
    copy.first_position = kept;
    return copy;
  }

  void CopyTable(Table table) {
    for (const ChunkPlace& place : file_.ChunksOf(table)) {
      Chunk copy = CopyRows(place);
      const bool has_requests = table == Table::kRequests || table == Table::kLiveRequests;
      if (has_requests) KeepRequestsInUse(copy);
      if (!has_requests || !copy.rows.empty()) snapshot_.chunks.push_back(std::move(copy));
    }
  }

  Chunk CopyRows(const ChunkPlace& place, uint64_t most = ~uint64_t{0}) {
    const size_t row_size = place.header.row_size;
    Chunk copy{place.header};
    copy.header.used = std::min<uint64_t>(file_.ReadUsed(place), place.header.capacity);
    copy.rows.resize(std::min(copy.header.used, most) * row_size);
    const std::vector<size_t> sequences = SequenceOffsets(place.header);
    if (sequences.empty()) {
      file_.Read(place.RowOffset(0), copy.rows);
      if (place.header.table == Table::kLabelTotals) RereadTornTotals(place, copy);
      return copy;
    }
    ReadGuarded(place.RowOffset(0), copy.rows, row_size, sequences);
    for (size_t index = 0; index < copy.size(); ++index) {
      const std::span<std::byte> row = std::span(copy.rows).subspan(index * row_size, row_size);
      const auto is_odd = [&](size_t offset) { return (WordAt(row, offset) & 1) != 0; };
      for (int attempt = 1;
           attempt < kRowAttempts && retries_left_ > 0 && std::ranges::any_of(sequences, is_odd);
           ++attempt, --retries_left_) {
        ReadGuarded(place.RowOffset(index), row, row_size, sequences);
      }
    }
    return copy;
  }

  void RereadTornTotals(const ChunkPlace& place, Chunk& copy) {
    const size_t row_size = place.header.row_size;
    for (size_t index = 0; index < copy.size(); ++index) {
      for (; RowAt<abi::LabelTotalRow>(copy, index).Newest() == nullptr && total_retries_left_ > 0;
           --total_retries_left_) {
        file_.Read(place.RowOffset(index),
                   std::span(copy.rows).subspan(index * row_size, row_size));
      }
    }
  }

  // Three reads, because a single one may fetch a row's sequence after its other fields.
  void ReadGuarded(uint64_t offset, std::span<std::byte> rows, size_t row_size,
                   const std::vector<size_t>& sequences) {
    before_.resize(rows.size());
    after_.resize(rows.size());
    file_.Read(offset, before_);
    file_.Read(offset, rows);
    file_.Read(offset, after_);
    for (size_t row = 0; row < rows.size(); row += row_size) {
      for (const size_t sequence : sequences) {
        const size_t at = row + sequence;
        if (WordAt(before_, at) != WordAt(after_, at)) MarkUnsettled(rows[at]);
      }
    }
  }

  // The crash row's sequence also guards the stack window, the maps and the frames of Python.
  void CopyCrash() {
    const std::vector<ChunkPlace> places = file_.ChunksOf(Table::kCrash);
    if (places.empty()) return;
    Chunk crash = CopyRows(places.front());
    const uint32_t sequence = WordAt(crash.rows, 0);
    if (sequence != 0) {
      CopyBytes(Table::kCrashStack, WordAt(crash.rows, offsetof(abi::CrashRow, stack_bytes)));
      CopyBytes(Table::kCrashMaps, WordAt(crash.rows, offsetof(abi::CrashRow, maps_bytes)));
      CopyBytes(Table::kCrashScript, WordAt(crash.rows, offsetof(abi::CrashRow, script_frames)));
      if (file_.ReadWord<uint32_t>(places.front().RowOffset(0)) != sequence) {
        MarkUnsettled(crash.rows.front());
      }
    }
    snapshot_.chunks.push_back(std::move(crash));
  }

  void CopyBytes(Table table, uint32_t count) {
    const std::vector<ChunkPlace> places = file_.ChunksOf(table);
    if (!places.empty()) snapshot_.chunks.push_back(CopyRows(places.front(), count));
  }

  SegmentFile& file_;
  Snapshot snapshot_{};
  std::vector<std::byte> before_;
  std::vector<std::byte> after_;
  int retries_left_ = 1 << 14;  // Garbage may be odd in every row.
  int total_retries_left_ = 1 << 12;
};

}  // namespace

void ExpandRing(const abi::Preamble& preamble, Chunk& chunk) {
  if (chunk.header.table != Table::kRing) return;
  if (format1::Has(preamble)) return format1::Unfold(chunk);
  if (chunk.header.row_size != sizeof(abi::RingRecord)) return;
  const size_t count = chunk.size();
  chunk.rows.resize(count * sizeof(abi::Record));
  for (size_t index = count; index-- > 0;) {
    const abi::Record record = abi::Unpack(RowAt<abi::RingRecord>(chunk, index));
    std::memcpy(&chunk.rows[index * sizeof record], &record, sizeof record);
  }
  chunk.header.row_size = sizeof(abi::Record);
}

Result<Snapshot> TakeSnapshot(int fd, Parts parts) try {
  Result<SegmentFile> file = SegmentFile::Open(fd);
  if (!file) return file.error();
  Snapshot snapshot = Copier(*file).Copy(parts);
  if (const std::optional<Error>& error = file->error()) return *error;
  if (parts == Parts::kTablesAndRings) SummarizeRings(snapshot);
  return snapshot;
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to copy the segment", ErrorCode::kNoMemory};
}

}  // namespace uctrace::recorder
