// Which file lies at which address of a process.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/code.h"

namespace uctrace::symbols {

// The index of the module that holds `address`, or -1. Where two overlap, the later one wins.
int32_t FindModule(const std::vector<model::Module>& modules, uint64_t address);

// Adds the executable files in the text of /proc/<pid>/maps that `modules` lacks. If a path no
// longer names the file that was mapped, " (deleted)" or " (replaced)" follows it.
void AddMappedModules(std::string_view maps, std::vector<model::Module>& modules);

}  // namespace uctrace::symbols
