// What a work path already holds of a process.
#pragma once

#include <filesystem>
#include <optional>

#include "model/process.h"

namespace uctrace::store {

// Its `exit` or `stackcore` directory. Set Process::dump.pid as for Publish.
std::optional<std::filesystem::path> FindLastDump(const std::filesystem::path& work_path,
                                                  const model::Process& process);

// Of any kind.
bool HasDumps(const std::filesystem::path& work_path, const model::Process& process);

}  // namespace uctrace::store
