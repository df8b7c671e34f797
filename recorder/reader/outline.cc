#include "recorder/reader/outline.h"

#include <algorithm>

#include "recorder/clock.h"
#include "recorder/reader.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

constexpr size_t kMostChunks = 1024;  // Of each table.
constexpr size_t kMostWalked = 16384;
constexpr uint64_t kMostTableBytes = 512 << 10;

void CopyTable(SegmentFile& file, Table table, Snapshot& snapshot) {
  uint64_t room = kMostTableBytes;
  for (const ChunkPlace& place : FirstChunks(file, table)) {
    Chunk copy{place.header};
    copy.header.used = std::min(
        {file.ReadUsed(place), uint64_t{place.header.capacity}, room / place.header.row_size});
    copy.rows.resize(copy.header.used * place.header.row_size);
    file.Read(place.RowOffset(0), copy.rows);
    room -= copy.rows.size();
    snapshot.chunks.push_back(std::move(copy));
  }
}

}  // namespace

std::vector<ChunkPlace> FirstChunks(SegmentFile& file, Table table) {
  std::vector<ChunkPlace> places = file.ChunksOf(table, kMostWalked);
  places.resize(std::min(places.size(), kMostChunks));
  places.shrink_to_fit();
  return places;
}

Result<model::Process> ReadOutline(int fd) {
  Result<SegmentFile> file = SegmentFile::Open(fd);
  if (!file) return file.error();
  Snapshot snapshot{.parts = Parts::kTables};
  for (const Table table : {Table::kThread, Table::kFacts, Table::kOps, Table::kLayers,
                            Table::kStrings, Table::kGpus}) {
    CopyTable(*file, table, snapshot);
  }
  snapshot.header = file->ReadHeader();
  snapshot.taken = SampleClocks(snapshot.header.clock);
  if (file->error()) return *file->error();
  return Decode(snapshot);
}

}  // namespace uctrace::recorder
