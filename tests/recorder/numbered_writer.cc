#include "tests/recorder/numbered_writer.h"

#include <unistd.h>

#include <cstring>
#include <span>

#include "recorder/digest.h"
#include "recorder/ring_writer.h"
#include "recorder/table_writer.h"

namespace uctrace::test {
namespace {

using abi::Table;

constexpr uint64_t kStepsPerRow = 64;
constexpr uint64_t kMostRows = 2048;

uint64_t WordOf(uint64_t number, size_t index) {
  const uint64_t folded = uint64_t{abi::kRecordFolded} << 16;  // In the second word.
  return index == 2 ? number : recorder::Mix(number, index) & ~folded;
}

// Word by word, so that a death or a read can fall between any two.
void Fill(void* row, size_t first_word, size_t size, uint64_t number) {
  for (size_t index = first_word; index < size / 8; ++index) {
    recorder::Store(static_cast<uint64_t*>(row)[index], WordOf(number, index));
  }
}

uint64_t WordAt(const recorder::Chunk& chunk, size_t row, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, &chunk.rows[row * chunk.header.row_size + index * 8], sizeof word);
  return word;
}

bool IsWhole(const recorder::Chunk& chunk, size_t row, size_t first_word, uint64_t number) {
  for (size_t index = first_word; index < chunk.header.row_size / 8; ++index) {
    if (WordAt(chunk, row, index) != WordOf(number, index)) return false;
  }
  return true;
}

}  // namespace

void WriteNumberedForever(uint32_t ring_capacity, uint64_t& steps,
                          const std::function<void()>& ready) {
  recorder::Segment segment;
  recorder::RingWriter ring;
  recorder::TableWriter<abi::CommRow> guarded_rows(segment, Table::kComms);
  recorder::TableWriter<abi::ChannelRow> growing(segment, Table::kChannels, 1);
  if (segment.Create(16 << 20) != 0 || !ring.TryCreate(segment, ring_capacity, 1)) _exit(1);
  abi::CommRow first{};
  Fill(&first, 1, sizeof first, 0);
  abi::CommRow& guarded = *guarded_rows.TryAdd(first).row;
  ready();
  for (uint64_t number = 0;; ++number) {
    Fill(&ring.Begin(), 0, sizeof(abi::Record), number);
    ring.Commit();
    if (number % 8 == 0) {
      const recorder::ScopedChange change(guarded.sequence);
      Fill(&guarded, 1, sizeof guarded, number);
    }
    if (number % kStepsPerRow == 0 && growing.size() < kMostRows) {
      abi::ChannelRow row;
      Fill(&row, 0, sizeof row, growing.size());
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
    if (table == Table::kRing) {
      check.first = chunk.first_position;
      check.end = chunk.first_position + chunk.size();
      if (check.end != chunk.header.used) check.fault = "the newest records are missing";
    }
    for (size_t row = 0; row < chunk.size(); ++row) {
      bool whole = false;
      if (table == Table::kComms) {
        check.unsettled = (WordAt(chunk, row, 0) & 1) != 0;
        whole = check.unsettled || IsWhole(chunk, row, 1, WordAt(chunk, row, 2));
      } else {
        whole = IsWhole(chunk, row, 0, table == Table::kRing ? chunk.PositionOf(row) : rows++);
      }
      if (!whole) check.fault = std::string("a row of ") + chunk.header.name + " is torn or amiss";
    }
  }
  check.table_steps = rows == kMostRows ? UINT64_MAX : rows * kStepsPerRow;
  if (snapshot.malformed_chunks != 0) check.fault = "a chunk is malformed";
  return check;
}

}  // namespace uctrace::test
