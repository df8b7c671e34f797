#include "daemon/probe.h"

#include <utility>

#include "recorder/abi_application.h"

namespace uctrace::daemon {

using abi::Table;

bool ShowsGpu(int fd) {
  Result<recorder::SegmentFile> file = recorder::SegmentFile::Open(fd);
  return file && !recorder::FirstChunks(*file, Table::kGpus).empty();
}

std::optional<Activity> ActivityProbe::Sample() {
  if (!file_) return std::nullopt;
  const abi::Header header = file_->ReadHeader();
  if (std::exchange(used_, header.used) != header.used) {
    recorder::SegmentFile walker = *file_;  // Its list of all chunks is not worth keeping.
    rings_ = recorder::FirstChunks(walker, Table::kRing);
    // A rank that annotates while it waits is making no progress.
    std::erase_if(rings_, [](const auto& ring) { return abi::IsApplicationRing(ring.header); });
    threads_ = recorder::FirstChunks(walker, Table::kThread);
    shows_gpu_ = !recorder::FirstChunks(walker, Table::kGpus).empty();
    if (const std::optional<Error>& error = walker.error()) {
      file_ = *error;
      return std::nullopt;
    }
  }
  Activity activity{.in_mpi = header.mpi_phase != MpiPhase::kNotStarted &&
                              header.mpi_phase != MpiPhase::kFinalized};
  for (const recorder::ChunkPlace& ring : rings_) activity.records += file_->ReadUsed(ring);
  for (const recorder::ChunkPlace& place : threads_) {
    const auto thread = file_->ReadWord<abi::ThreadRow>(place.RowOffset(0));
    if (thread.ended != 0 || thread.helper != 0) continue;
    const bool inside = (thread.sequence & abi::kThreadInside) != 0;
    activity.inside |= inside;
    activity.poll_run |= thread.poll_count > 0;
    activity.calls += thread.sequence / abi::kThreadStateStep;
    // A poll that is repeated keeps its number.
    for (const abi::Record& poll : thread.polls) activity.calls += poll.mpi.extra;
  }
  if (file_->error()) return std::nullopt;
  return activity;
}

}  // namespace uctrace::daemon
