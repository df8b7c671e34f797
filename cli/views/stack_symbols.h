// Source lines that a dump lacks, from the binaries on this machine.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/views/stack.h"

namespace uctrace::cli {

void DeclareSymbolPaths(Options& options, std::vector<std::filesystem::path>& symbol_paths);

// Resolves the first member of each group, whose stacks are shown. The job must have been loaded
// with its earlier dumps. Returns a sentence for each binary that is missing or different.
std::vector<std::string> ResolveShown(model::Job& job, const StackGroups& groups,
                                      const std::vector<std::filesystem::path>& symbol_paths);

}  // namespace uctrace::cli
