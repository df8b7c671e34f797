// The stacks of a living process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "model/process.h"

namespace uctrace::daemon {

inline constexpr char kNoStacks[] = "no stacks";  // Begins the note that says why there are none.

// Adds a stack for each thread of the process `dump.pid` and the modules that they need, or else a
// note. It touches that process only if it has this segment mapped.
void AddLiveStacks(int segment_fd, model::Process& process);

// For symbols::ThreadContext::read: a copy of the stack that begins at `address`.
std::function<bool(uint64_t, std::span<std::byte>)> ReaderOfWindow(
    uint64_t address, std::span<const std::byte> window);

}  // namespace uctrace::daemon
