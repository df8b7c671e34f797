// Finds the files that describe a module. Only the local file system is searched.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "model/code.h"
#include "model/result.h"
#include "symbols/elf_file.h"

namespace uctrace::symbols {

struct ModuleFiles {
  std::unique_ptr<ElfFile> main;    // The first with DWARF, or else the one with the most symbols.
  std::unique_ptr<ElfFile> shared;  // What `main`'s .gnu_debugaltlink names; may be null.
};

// Looks at the module's own path, then in `symbol_paths` and /usr/lib/debug: by build id, by name,
// below the module's whole path, and by its .gnu_debuglink. An error says what is wrong with the
// module's own path.
Result<ModuleFiles> FindFiles(const model::Module& module,
                              const std::vector<std::filesystem::path>& symbol_paths);

}  // namespace uctrace::symbols
