// One process in a drainer: where its trace goes, and how large it may grow.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>

#include "daemon/dump/task.h"
#include "daemon/watch/segment.h"
#include "store/trace/writer.h"

namespace uctrace::daemon {

// What a job's traces take together. Once one is refused all are, so that they end at one time.
struct TraceRoom {
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> next_check = 0;  // At so many bytes, the disk is looked at again.
  std::atomic<bool> full = false;
};

class TracedProcess {
 public:
  TracedProcess(Segment segment, Task task, TraceRoom& room)
      : segment_(std::move(segment)), task_(std::move(task)), room_(room) {}

  // As TraceWriter::Drain. `orphaned` says that the daemon is gone.
  Result<double> Drain(bool orphaned);

  bool has_backlog() const { return writer_ && writer_->has_backlog(); }
  bool finished() const { return finished_; }

 private:
  Status Look(bool orphaned);
  Status TryOpen();
  Status TryOpenIn(const std::filesystem::path& work_path, const model::Process& outline);
  bool TryTakeRoom(uint64_t bytes);

  Segment segment_;
  Task task_;
  TraceRoom& room_;
  std::filesystem::path work_path_;
  std::filesystem::path path_;
  std::optional<store::TraceWriter> writer_;
  bool locked_ = false;  // No second drainer can write the file.
  uint64_t limit_ = 0;
  uint64_t taken_ = 0;            // Its part of TraceRoom::bytes.
  std::optional<Error> no_room_;  // Until it is told.
  os::Clock::time_point next_look_;
  os::Clock::time_point next_touch_;
  bool finished_ = false;
};

}  // namespace uctrace::daemon
