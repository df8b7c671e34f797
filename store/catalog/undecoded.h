// A dump whose records are loaded, and left for the caller to decode.
#pragma once

#include <filesystem>
#include <vector>

#include "model/job.h"
#include "recorder/reader.h"

namespace uctrace::store {

// As LoadProcess of the tables alone. `snapshot` gets them and the rings' rows.
Result<model::Process> LoadUndecoded(const std::filesystem::path& directory, int32_t first_rank,
                                     recorder::Snapshot& snapshot,
                                     std::vector<model::Problem>& problems);

}  // namespace uctrace::store
