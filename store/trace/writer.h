// Copies the rings of a running process into its trace. The process takes no part.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "recorder/reader/segment_file.h"
#include "store/trace/blocks.h"

namespace uctrace::store {

class TraceWriter {
 public:
  // Whether the trace may grow by so many bytes.
  using Room = std::function<bool(uint64_t bytes)>;

  // Goes on where an earlier writer of `file` has stopped, at whatever instruction that was.
  // `outline` is the segment's.
  static Result<TraceWriter> Open(int segment_fd, const model::Process& outline, File file);

  // Writes some of what is waiting, and returns how full the fullest ring was, from 0 to 1. Records
  // that are too few for a block stay in their ring, from which the dump takes them.
  Result<double> Drain(const Room& room);

  // After a refusal of room or a failure to write. It then does nothing more.
  bool stopped() const { return progress_.at_limit; }
  bool has_backlog() const { return has_backlog_; }
  uint64_t bytes() const { return progress_.bytes; }

 private:
  TraceWriter(recorder::SegmentFile segment, const model::Process& outline, File file);

  bool TryCopy(const recorder::ChunkPlace& ring, uint64_t used, uint64_t next);
  Status AddBlock(uint32_t ring, const Room& room);
  Status Write();
  void GiveBackRoom();

  recorder::SegmentFile segment_;
  abi::Header header_;
  std::shared_ptr<const model::OpTable> ops_;
  model::TimeNs start_time_;
  File file_;
  Progress progress_;     // Includes the blocks of `batch_`, but for its bytes.
  recorder::Chunk rows_;  // As TryCopy left them.
  std::string batch_;
  bool has_backlog_ = false;
};

}  // namespace uctrace::store
