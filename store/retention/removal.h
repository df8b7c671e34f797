// Removing dumps, and nothing but dumps.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "store/store.h"

namespace uctrace::store {

struct OwnDump {
  DumpEntry entry;
  uint64_t bytes = 0;  // Allocated on disk.
};

// None unless it is a real event directory of this user with a valid manifest. Any other directory
// must be left alone.
std::optional<OwnDump> ReadOwnDump(const std::filesystem::path& directory);

// Removes directories that ReadOwnDump accepted, and the trace directories that this empties. All
// leave their places before any is deleted. It needs no free space. A directory in which the user
// has put something stays, with only that in it.
Status RemoveDumps(const std::vector<std::filesystem::path>& directories);

}  // namespace uctrace::store
