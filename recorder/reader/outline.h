// Quick looks at a segment. They are bounded, whatever the segment claims.
#pragma once

#include <vector>

#include "model/process.h"
#include "recorder/reader/segment_file.h"

namespace uctrace::recorder {

// The header, the facts, the GPUs and each thread's call.
Result<model::Process> ReadOutline(int fd);

// As many of a table's chunks as a quick look may visit.
std::vector<ChunkPlace> FirstChunks(SegmentFile& file, abi::Table table);

}  // namespace uctrace::recorder
