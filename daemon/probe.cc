#include "daemon/probe.h"

#include <algorithm>

#include "recorder/clock.h"
#include "recorder/reader.h"

namespace uctrace::daemon {
namespace {

using abi::Table;

constexpr size_t kMostChunks = 1024;  // Of each table.
constexpr uint64_t kMostTableBytes = 512 << 10;

std::vector<recorder::ChunkPlace> FirstChunks(recorder::SegmentFile& file, Table table) {
  std::vector<recorder::ChunkPlace> places = file.ChunksOf(table);
  places.resize(std::min(places.size(), kMostChunks));
  return places;
}

void CopyTable(recorder::SegmentFile& file, Table table, recorder::Snapshot& snapshot) {
  uint64_t room = kMostTableBytes;
  for (const recorder::ChunkPlace& place : FirstChunks(file, table)) {
    recorder::Chunk copy{place.header};
    copy.header.used = std::min(
        {file.ReadUsed(place), uint64_t{place.header.capacity}, room / place.header.row_size});
    copy.rows.resize(copy.header.used * place.header.row_size);
    file.Read(place.RowOffset(0), copy.rows);
    room -= copy.rows.size();
    snapshot.chunks.push_back(std::move(copy));
  }
}

}  // namespace

Result<model::Process> ReadOutline(int fd) {
  Result<recorder::SegmentFile> file = recorder::SegmentFile::Open(fd);
  if (!file) return file.error();
  recorder::Snapshot snapshot{.parts = recorder::Parts::kTables};
  for (const Table table : {Table::kThread, Table::kFacts, Table::kOps, Table::kStrings}) {
    CopyTable(*file, table, snapshot);
  }
  snapshot.header = file->ReadHeader();
  snapshot.taken = recorder::SampleClocks(snapshot.header.clock);
  if (file->error()) return *file->error();
  return recorder::Decode(snapshot);
}

std::optional<Activity> ActivityProbe::Sample() {
  if (!file_) return std::nullopt;
  const abi::Header header = file_->ReadHeader();
  if (std::exchange(used_, header.used) != header.used) {
    rings_ = FirstChunks(*file_, Table::kRing);
    threads_ = FirstChunks(*file_, Table::kThread);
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
