// The node's settings file, as commands see it.
#pragma once

#include <filesystem>

#include "config/settings.h"

namespace uctrace::jobs {

// Read once. A file with faults must stop no job and no diagnosis: it is noted, and the
// defaults hold. A command that removes anything calls config::Load itself.
const config::Settings& NodeSettings();

// Where the node's service writes: the file's work_path, else /var/log/uctrace. It may not exist.
std::filesystem::path NodeWorkPath();

// This user's part of that.
std::filesystem::path OwnNodeWorkPath();

// UCTRACE_WORK_PATH; else this user's part of the file's work_path, if the file has one and it can
// be made; else ~/uctrace.
Result<std::filesystem::path> DefaultWorkPath();

}  // namespace uctrace::jobs
