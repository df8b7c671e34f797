// The daemon's own looks at a segment. They are bounded, whatever the segment claims: the rest is
// read only by a worker.
#pragma once

#include <optional>
#include <vector>

#include "daemon/watch/stall.h"
#include "recorder/reader/outline.h"
#include "recorder/reader/segment_file.h"

namespace uctrace::daemon {

using recorder::ReadOutline;

bool ShowsGpu(int fd);

// Takes samples for one system call and two per thread.
class ActivityProbe {
 public:
  explicit ActivityProbe(int fd) : file_(recorder::SegmentFile::Open(fd)) {}

  std::optional<Activity> Sample();  // None if the segment has become unreadable.
  bool IsInFault();                  // A handler of a fault has been called, and has not returned.
  bool shows_gpu() const { return shows_gpu_; }  // As of the last sample.

 private:
  Result<recorder::SegmentFile> file_;
  uint64_t used_ = 0;  // The segment's size when the lists below were made.
  std::vector<recorder::ChunkPlace> rings_;
  std::vector<recorder::ChunkPlace> threads_;
  std::vector<recorder::ChunkPlace> crashes_;
  bool shows_gpu_ = false;
};

}  // namespace uctrace::daemon
