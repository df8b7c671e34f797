// Turns a segment, whose bytes are not trusted, into the model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/process.h"
#include "model/result.h"
#include "recorder/abi.h"
#include "recorder/abi_process.h"

namespace uctrace::recorder {

enum class Parts : uint8_t { kTables, kTablesAndRings };

struct Chunk {
  abi::ChunkHeader header;
  std::vector<std::byte> rows;  // Only those in use. A ring's whole records, oldest first.
  // Rings only. The oldest record that was not lost, whether or not `rows` were read.
  uint64_t first_position = 0;
  // The position of each record in `rows`. Empty if they follow first_position without a gap.
  std::vector<uint64_t> positions;

  size_t size() const { return header.row_size == 0 ? 0 : rows.size() / header.row_size; }
  uint64_t PositionOf(size_t row) const {
    return row < positions.size() ? positions[row] : first_position + row;
  }
};

// A private copy of a segment. Its contents are still not trusted.
// A row that would not hold still has an odd sequence.
struct Snapshot {
  abi::Header header;
  abi::ClockSample taken;
  std::vector<Chunk> chunks;
  Parts parts = Parts::kTablesAndRings;
  uint64_t malformed_chunks = 0;  // Left out because their headers made no sense.
  int32_t first_rank = 0;         // Is added to all ranks, for a world that is not the job's first.

  // Adds rows that the segment does not have, after those that it has.
  template <typename Row>
  void Append(abi::Table table, std::span<const Row> rows) {
    if (rows.empty()) return;
    Chunk added{{.used = rows.size(),
                 .table = table,
                 .row_size = sizeof(Row),
                 .capacity = static_cast<uint32_t>(rows.size()),
                 .first_id = 1}};
    for (const Chunk& chunk : chunks) {
      if (chunk.header.table == table)
        added.header.first_id = chunk.header.first_id + chunk.header.capacity;
    }
    const std::span bytes = std::as_bytes(rows);
    added.rows.assign(bytes.begin(), bytes.end());
    chunks.push_back(std::move(added));
  }
};

// Copies with pread, from a live or dead writer. Accepts only a file on tmpfs.
Result<Snapshot> TakeSnapshot(int fd, Parts parts);

// Turns the rows that were copied from a segment's ring into abi::Records, and leaves other chunks
// alone.
void ExpandRing(const abi::Preamble& preamble, Chunk& chunk);

// Fills everything but Process::dump and the frames' locations. Of a thread's ring, only the
// `newest` records of each layer become events.
Result<model::Process> Decode(const Snapshot& snapshot, size_t newest = SIZE_MAX);

// What an unwinder needs of the note on the process's end. It never reaches the disk.
struct FaultContext {
  int32_t tid = 0;
  abi::Machine machine = abi::Machine::kUnknown;
  std::array<uint64_t, 40> registers{};
  uint64_t stack_address = 0;
  std::vector<std::byte> stack;
  std::string maps;
  std::vector<model::SourceLocation> script;  // The thread's Python frames, innermost first.
};
std::optional<FaultContext> DecodeFaultContext(const Snapshot& snapshot);

model::SourceLocation LocationOf(const abi::ScriptFrame& frame);
model::Exception ExceptionOf(const abi::ExceptionRow& row);  // Without its time and stack.

}  // namespace uctrace::recorder
