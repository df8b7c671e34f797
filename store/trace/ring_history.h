// All that a dump has of one ring: the blocks of the trace, then the rows that the ring still held.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/gap.h"
#include "store/trace/blocks.h"

namespace uctrace::store {

// Why records are missing between the trace's last block and the ring's oldest record.
struct TraceEnding {
  model::GapCause cause = model::GapCause::kWrapped;
  uint64_t end_of_damage = 0;  // As in TraceIndex.
};

class RingHistory {
 public:
  struct Block : BlockPlace {
    uint32_t wanted = 0;  // So many of its records are not in the next block too.
    int32_t tid = 0;      // Of the thread that wrote the last of them.
    bool in_file = false;
    size_t first_row = 0;  // Else among the ring's rows.
    std::string packed;    // These rows, once Pack has dropped them.
  };

  // A gap whose times are still ticks. `start` is 0 at the process's start, and `end` at its dump.
  struct Hole {
    model::GapCause cause;
    uint64_t position;
    uint64_t records;
    uint64_t start;
    uint64_t end;
    size_t next_block;
  };

  // `traced` are this ring's blocks, and `tid` is the thread that has the ring now.
  RingHistory(recorder::Chunk ring, std::span<const BlockPlace> traced, const TraceEnding& ending,
              const model::OpTable& ops, int32_t tid);

  const abi::ChunkHeader& header() const { return ring_.header; }
  const std::vector<Block>& blocks() const { return blocks_; }
  const std::vector<Hole>& holes() const { return holes_; }

  // Keeps the ring's rows compressed.
  void Pack();

  // `file` is needed only for a block that is in it.
  Status Read(const Block& block, const File* file, recorder::Chunk& rows) const;

 private:
  void AddTraced(std::span<const BlockPlace> traced, TraceEnding& ending);
  void AddOwnRows(const model::OpTable& ops);
  void AddHole(model::GapCause cause, uint64_t position, uint64_t end_position, uint64_t end);
  void CopyOwnRows(size_t first, size_t count, recorder::Chunk& rows) const;

  recorder::Chunk ring_;
  std::vector<Block> blocks_;
  std::vector<Hole> holes_;
  uint64_t next_ = 0;  // The first position that is in no block or hole.
};

}  // namespace uctrace::store
