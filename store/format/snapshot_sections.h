// A snapshot to and from sections. Rows stay as the agent wrote them, so that one decoder serves
// segments and files. docs/format.md gives the layouts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"
#include "recorder/reader.h"
#include "store/format/compression.h"
#include "store/format/record_files.h"

namespace uctrace::store {

// The header, all tables, and the rings without their records.
std::string EncodeTables(const recorder::Snapshot& snapshot, Packing packing = Packing::kFast);
Result<recorder::Snapshot> DecodeTables(std::string_view untrusted);

// The records of one of RecordFilesOf. A thread's records of no known layer go with the first.
std::string EncodeRecords(const recorder::Snapshot& snapshot, const model::OpTable& ops,
                          const RecordFile& file);

// Some records of one ring, as views into a section's bytes.
struct RecordRun {
  size_t chunk;            // Indexes Snapshot::chunks.
  std::string_view steps;  // A uint32_t for each record.
  std::string_view rows;
};
Result<std::vector<RecordRun>> DecodeRecords(std::string_view untrusted,
                                             const recorder::Snapshot& snapshot);

// Puts the records back into their rings, in the order in which they were written.
void MergeRecords(const std::vector<RecordRun>& runs, recorder::Snapshot& snapshot);

}  // namespace uctrace::store
