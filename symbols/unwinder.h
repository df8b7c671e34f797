// Registers and stack memory to frames.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/code.h"

namespace uctrace::symbols {

// Adds the executable files in the text of /proc/<pid>/maps that `modules` lacks.
void AddMappedModules(std::string_view maps, std::vector<model::Module>& modules);

struct ThreadContext {
  int32_t tid = 0;
  std::array<uint64_t, 40> registers{};  // As in abi::CrashRow, for the machine this runs on.
  // Fills `out` from the thread's process, or returns false. Code and unwind tables are read from
  // the modules' files, so only stack memory is needed.
  std::function<bool(uint64_t address, std::span<std::byte> out)> read;
};

// Sets each frame's pc and module. Always returns at least the innermost frame.
model::Stack Unwind(const ThreadContext& thread, const std::vector<model::Module>& modules);

}  // namespace uctrace::symbols
