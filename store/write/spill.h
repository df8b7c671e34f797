// Where the dumps of failed processes go when no work path takes them.
#pragma once

#include <cstdint>
#include <filesystem>

#include "model/result.h"

namespace uctrace::store {

// A work path on the node's own disk, which aging holds to these.
inline constexpr uint64_t kMostSpilledJobs = 20;
inline constexpr uint64_t kMostSpilledBytes = uint64_t{256} << 20;

std::filesystem::path SpillPath(uint32_t uid);

// This user's. Fails if another has taken the name, or if the disk has little room.
Result<std::filesystem::path> MakeSpillPath();

}  // namespace uctrace::store
