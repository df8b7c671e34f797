#include "tests/recorder/numbered_writer.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "recorder/digest.h"
#include "recorder/packing.h"
#include "recorder/ring_writer.h"
#include "recorder/table_writer.h"

namespace uctrace::test {
namespace {

using abi::Table;

constexpr uint64_t kStepsPerRow = 64;
constexpr uint64_t kMostRows = 2048;
constexpr size_t kNumberWord = 2;
constexpr size_t kNoWord = SIZE_MAX;

// The tables whose rows are retired and used again.
struct Guarded {
  Table table;
  uint32_t row_size;
  size_t sequence_word;
};
constexpr std::array<Guarded, 4> kGuarded = {
    {{Table::kComms, sizeof(abi::CommRow), offsetof(abi::CommRow, sequence) / 8},
     {Table::kPeers, sizeof(abi::PeerRow), offsetof(abi::PeerRow, sequence) / 8},
     {Table::kChannels, sizeof(abi::ChannelRow), offsetof(abi::ChannelRow, sequence) / 8},
     {Table::kCollectiveSites, sizeof(abi::CollectiveSiteRow),
      offsetof(abi::CollectiveSiteRow, sequence) / 8}}};

uint64_t WordOf(uint64_t number, size_t index) {
  return index == kNumberWord ? number : recorder::Mix(number, index);
}

// Word by word, so that a death or a read can fall between any two.
void Fill(void* row, size_t size, uint64_t number, size_t skipped = kNoWord) {
  for (size_t index = 0; index < size / 8; ++index) {
    if (index != skipped)
      recorder::Store(static_cast<uint64_t*>(row)[index], WordOf(number, index));
  }
}

uint64_t WordAt(const recorder::Chunk& chunk, size_t row, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, &chunk.rows[row * chunk.header.row_size + index * 8], sizeof word);
  return word;
}

bool IsWhole(const recorder::Chunk& chunk, size_t row, uint64_t number, size_t skipped = kNoWord) {
  for (size_t index = 0; index < chunk.header.row_size / 8; ++index) {
    if (index != skipped && WordAt(chunk, row, index) != WordOf(number, index)) return false;
  }
  return true;
}

// A snapshot has its records unpacked.
bool IsWholeRecord(const recorder::Chunk& ring, size_t row) {
  std::array<uint64_t, sizeof(abi::RingRecord) / 8> written{};
  Fill(written.data(), sizeof written, ring.PositionOf(row));
  const auto expected = std::bit_cast<std::array<std::byte, sizeof(abi::Record)>>(
      abi::Unpack(std::bit_cast<abi::RingRecord>(written)));
  return ring.header.row_size == expected.size() &&
         std::equal(expected.begin(), expected.end(), &ring.rows[row * expected.size()]);
}

}  // namespace

void WriteNumberedForever(uint32_t ring_capacity, uint64_t& steps,
                          const std::function<void()>& ready) {
  recorder::Segment segment;
  recorder::RingWriter<abi::RingRecord> ring;
  recorder::TableWriter<abi::SiteRow> growing(segment, Table::kSites, 1);
  if (segment.Create(16 << 20) != 0 || !ring.TryCreate(segment, ring_capacity, 1)) _exit(1);
  std::array<uint64_t*, kGuarded.size()> rows{};
  for (size_t i = 0; i < rows.size(); ++i) {
    abi::ChunkHeader* chunk = segment.TryAppend(kGuarded[i].table, kGuarded[i].row_size, 1, 1);
    rows[i] = recorder::RowsOf<uint64_t>(chunk);
    Fill(rows[i], kGuarded[i].row_size, 0, kGuarded[i].sequence_word);
    recorder::Publish(chunk->used, 1);
  }
  ready();
  for (uint64_t number = 0;; ++number) {
    ring.Write([&](abi::RingRecord& record) { Fill(&record, sizeof record, number); });
    if (number % 4 == 0) {
      const size_t turn = number / 4 % rows.size();
      const Guarded& guarded = kGuarded[turn];
      const recorder::ScopedChange change(
          *reinterpret_cast<uint32_t*>(rows[turn] + guarded.sequence_word));
      Fill(rows[turn], guarded.row_size, number, guarded.sequence_word);
    }
    if (number % kStepsPerRow == 0 && growing.size() < kMostRows) {
      abi::SiteRow row;
      Fill(&row, sizeof row, growing.size());
      growing.TryAdd(row);
    }
    recorder::Publish(steps, number + 1);
  }
}

NumberedCheck CheckNumbered(const recorder::Snapshot& snapshot) {
  NumberedCheck check;
  uint64_t rows = 0;
  for (const recorder::Chunk& chunk : snapshot.chunks) {
    const Table table = chunk.header.table;
    const auto* guarded = std::ranges::find(kGuarded, table, &Guarded::table);
    if (table == Table::kRing) {
      check.first = chunk.first_position;
      check.end = chunk.first_position + chunk.size();
      if (check.end != chunk.header.used) check.fault = "the newest records are missing";
    }
    for (size_t row = 0; row < chunk.size(); ++row) {
      bool whole = false;
      if (guarded != kGuarded.end()) {
        const bool unsettled = (WordAt(chunk, row, guarded->sequence_word) & 1) != 0;
        check.unsettled |= unsettled;
        whole = unsettled ||
                IsWhole(chunk, row, WordAt(chunk, row, kNumberWord), guarded->sequence_word);
      } else {
        whole = table == Table::kRing ? IsWholeRecord(chunk, row) : IsWhole(chunk, row, rows++);
      }
      if (!whole) check.fault = std::string("a row of ") + chunk.header.name + " is torn or amiss";
    }
  }
  check.table_steps = rows == kMostRows ? UINT64_MAX : rows * kStepsPerRow;
  if (snapshot.malformed_chunks != 0) check.fault = "a chunk is malformed";
  return check;
}

}  // namespace uctrace::test
