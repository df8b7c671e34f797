// Reading what `uctrace-ctl bundle` has packed.
#pragma once

#include <filesystem>

#include "model/result.h"

namespace uctrace::jobs {

// Returns a directory that lasts as long as this process. Only regular files are unpacked, and none
// outside it.
Result<std::filesystem::path> UnpackBundle(const std::filesystem::path& file);

}  // namespace uctrace::jobs
