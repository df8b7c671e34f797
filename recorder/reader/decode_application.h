// What the application has said through uctrace.h. What is wrong with it is counted as
// Drop::kAnnotations and not as malformed, which would weaken a verdict.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recorder/reader.h"

namespace uctrace::recorder {

class Decoder;

void DecodeApplicationTables(Decoder& decoder);

// For an abi::IsApplicationRing, or any part of its records. Adds to Process::events and ::texts.
void AppendApplicationRecords(Decoder& decoder, const Chunk& ring);

struct ObjectName {
  uint32_t ring = 0;  // Its ChunkHeader::first_id.
  std::string name;
};

// In the order of their making; at most abi::kMaxObjects.
std::vector<ObjectName> ObjectNamesIn(const Snapshot& snapshot);

}  // namespace uctrace::recorder
