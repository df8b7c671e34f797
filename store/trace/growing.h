// The trace of a process that still runs. It grows out of sight in the work path, and each dump of
// the process gets a hard link to it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/process.h"

namespace uctrace::store {

// The most bytes that its job's traces may take on its node. Empty if it is not to be traced.
std::optional<uint64_t> TraceSizeOf(const model::Process& process);

std::filesystem::path GrowingTracePath(const std::filesystem::path& work_path,
                                       const model::Process& process);

// How much of a file in an event directory belongs to that dump. Its trace may grow on.
uint64_t LengthInDump(const std::filesystem::path& file, uint64_t size);

struct GrowingTrace {
  std::filesystem::path path;
  std::string segment;  // The name of its process's segment; empty if that is on another host.
  uint64_t size = 0;
  uint64_t bytes = 0;  // Its share of what the file takes on disk.
};

// This user's.
std::vector<GrowingTrace> GrowingTracesIn(const std::filesystem::path& work_path);

// Whether no dump will come for it: nothing writes it, and its segment is gone.
bool IsAbandoned(const GrowingTrace& trace);

}  // namespace uctrace::store
