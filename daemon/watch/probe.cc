#include "daemon/watch/probe.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/ending.h"
#include "recorder/abi_application.h"

namespace uctrace::daemon {

using abi::Table;

bool ShowsGpu(int fd) {
  Result<recorder::SegmentFile> file = recorder::SegmentFile::Open(fd);
  return file && !recorder::FirstChunks(*file, Table::kGpus).empty();
}

bool ActivityProbe::IsInFault() {
  if (!file_ || crashes_.empty()) return false;
  const auto crash = file_->ReadWord<abi::CrashRow>(crashes_.front().RowOffset(0));
  return crash.sequence != 0 && model::IsFaultSignal(crash.signal) && crash.returned == 0;
}

std::optional<Activity> ActivityProbe::Sample() {
  if (!file_) return std::nullopt;
  const auto header = file_->ReadWord<abi::Header>(0);
  if (std::exchange(used_, header.used) != header.used) {
    recorder::SegmentFile walker = *file_;  // Its list of all chunks is not worth keeping.
    rings_ = recorder::FirstChunks(walker, Table::kRing);
    // A rank that annotates while it waits is making no progress.
    std::erase_if(rings_, [](const auto& ring) { return abi::IsApplicationRing(ring.header); });
    threads_ = recorder::FirstChunks(walker, Table::kThread);
    crashes_ = recorder::FirstChunks(walker, Table::kCrash);
    shows_gpu_ = !recorder::FirstChunks(walker, Table::kGpus).empty();
    if (const std::optional<Error>& error = walker.error()) {
      file_ = *error;
      return std::nullopt;
    }
  }
  const bool uses_ucx_alone = header.mpi_phase == MpiPhase::kNotStarted && !threads_.empty();
  Activity activity{.in_mpi = uses_ucx_alone || (header.mpi_phase != MpiPhase::kNotStarted &&
                                                 header.mpi_phase != MpiPhase::kFinalized),
                    .starting = header.mpi_phase == MpiPhase::kStarting};
  std::vector<uint64_t> records;
  records.reserve(rings_.size());
  for (const recorder::ChunkPlace& ring : rings_) records.push_back(file_->ReadUsed(ring));
  for (const recorder::ChunkPlace& place : threads_) {
    abi::ThreadRow thread{};
    file_->Read(place.RowOffset(0),
                std::as_writable_bytes(std::span(&thread, 1))
                    .first(std::min<size_t>(place.header.row_size, sizeof thread)));
    if (thread.ended != 0 || thread.helper != 0) continue;
    for (size_t i = 0; thread.retries.turns != 0 && i < rings_.size(); ++i) {
      // The loop may have gone on since the ring was read.
      if (rings_[i].header.thread == place.header.thread &&
          thread.retries.IsOpen(std::max(records[i], thread.retries.last_position))) {
        records[i] = thread.retries.first_position;
        activity.poll_run = true;
      }
    }
    const bool inside = (thread.sequence & abi::kThreadInside) != 0;
    activity.inside |= inside;
    activity.poll_run |= thread.poll_count > 0;
    activity.calls += thread.sequence / abi::kThreadStateStep;
    // A poll that is repeated keeps its number.
    for (const abi::Record& poll : thread.polls) activity.calls += poll.mpi.extra;
  }
  if (file_->error()) return std::nullopt;
  activity.records = std::accumulate(records.begin(), records.end(), uint64_t{0});
  return activity;
}

}  // namespace uctrace::daemon
