// A trace's file: blocks, back to back, each of which can be checked and decoded by itself.
// docs/format.md gives the layout.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/process.h"
#include "recorder/reader.h"
#include "store/file.h"

namespace uctrace::store {

enum class BlockKind : uint32_t { kRecords = 1, kProgress = 2, kProgressAtLimit = 3 };

// Times are ticks. A record is written when its call ends, so they are not in order.
struct BlockHeader {
  uint32_t magic;
  BlockKind kind;
  uint32_t size;     // Of the body, which follows.
  uint32_t records;  // Or, of progress, the number of rings.
  uint32_t ring;     // Counts the segment's rings, from 0.
  uint32_t row_size;
  uint64_t position;  // Of the first record.
  uint64_t skipped;   // Records before it that were overwritten before they could be read.
  uint64_t earliest;  // Of the records' times.
  uint64_t latest;
  uint64_t first_written;  // When the first record was written.
  uint64_t last_written;
  int32_t writer;   // The thread that its first kThreadChange names; 0 if it has none.
  uint32_t digest;  // Of the process's start time and the fields above.
};
static_assert(sizeof(BlockHeader) == 80);

// Fills in what follows from the rows, of which there must be some.
BlockHeader DescribeRows(const recorder::Chunk& rows, const model::OpTable& ops);

// `start_time` is the process's, which ties the block to it.
void AppendBlock(BlockHeader header, std::string_view body, model::TimeNs start_time,
                 std::string& out);

struct RingProgress {
  uint64_t next = 0;         // The position after the last record that the trace holds.
  uint64_t whole_since = 0;  // It holds all from here to `next`.
  uint64_t kept = 0;         // How many it holds.
};

// Each write ends with one, so that nobody needs to read a whole trace to go on with it.
struct Progress {
  uint64_t bytes = 0;  // Up to the end of its own block.
  bool at_limit = false;
  std::vector<RingProgress> rings;
};

inline constexpr size_t kMostTracedRings = 4096;
// A write takes no more blocks once it has this size.
inline constexpr size_t kLongestWrite = 256 << 10;

Status AppendProgress(const Progress& progress, model::TimeNs start_time, std::string& out);

// The last that lies within the first `bytes` of the file. Empty if there is none.
Progress FindProgress(const File& file, uint64_t bytes, model::TimeNs start_time);

struct BlockPlace {
  uint64_t body_offset = 0;
  BlockHeader header{};
};

struct TraceIndex {
  std::vector<BlockPlace> blocks;  // Of records, in the file's order. Only headers are checked.
  uint64_t unreadable_bytes = 0;
  uint64_t end_of_damage = 0;  // The offset after the last of those.
};

// Of the first `bytes` of the file, which may have fewer.
TraceIndex ReadTraceIndex(const File& file, uint64_t bytes, model::TimeNs start_time);

}  // namespace uctrace::store
