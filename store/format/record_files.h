// Which of an event directory's schedule_tracer_* files holds which records.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/event.h"
#include "recorder/reader.h"

namespace uctrace::store {

// A .bin file and its .txt file.
struct RecordFile {
  std::string object;  // What follows "schedule_tracer_". It is safe in a file's name.
  Layer layer = Layer::kNone;
  uint32_t ring = 0;  // Of a trace object: its ChunkHeader::first_id.

  std::string BinaryName() const;
  std::string TextName() const;
  bool Holds(const model::Process& process, const model::Event& event) const;
};

// Those of kStoredLayers, then "application" if there are points or regions, then one for each
// other layer and each trace object. The tables alone decide it.
std::vector<RecordFile> RecordFilesOf(const recorder::Snapshot& snapshot);

// Whether one of them can have this name.
bool IsRecordFileName(std::string_view name);

}  // namespace uctrace::store
