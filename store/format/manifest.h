// manifest.json: enough to list a dump and to place it in its job without opening its records.
#pragma once

#include <filesystem>
#include <string>

#include "store/store.h"

namespace uctrace::store {

std::string ManifestText(const model::Process& process);
Result<DumpEntry> ReadManifest(const std::filesystem::path& directory);

}  // namespace uctrace::store
