// Registers and stack memory to frames.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "model/code.h"
#include "symbols/modules.h"

namespace uctrace::symbols {

inline constexpr size_t kMaxFrames = 256;

struct ThreadContext {
  int32_t tid = 0;
  std::array<uint64_t, 40> registers{};  // As in abi::CrashRow, for the machine this runs on.
  // A bit per register. A sleeping thread shows only machine::kSp and machine::kPc.
  uint64_t known_registers = ~uint64_t{0};
  // Fills `out` from the thread's process, or returns false. Code and unwind tables are read from
  // the modules' files, so only stack memory is needed.
  std::function<bool(uint64_t address, std::span<std::byte> out)> read;
};

// Sets each frame's pc and module. Always returns at least the innermost frame, and at most
// kMaxFrames. Where it cannot be sure of a caller it stops and says why.
model::Stack Unwind(const ThreadContext& thread, const std::vector<model::Module>& modules);

}  // namespace uctrace::symbols
