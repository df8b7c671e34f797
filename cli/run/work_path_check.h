#pragma once

#include <filesystem>

#include "model/result.h"

namespace uctrace::cli {

// store::CheckWritable, in a child process: a file system that hangs must not hold up the job.
Status CheckWorkPath(const std::filesystem::path& work_path);

}  // namespace uctrace::cli
