// Reads an abi::SchedulingRow from /proc, with no allocation and no point of cancellation.
#pragma once

#include <cstdint>
#include <optional>

#include "recorder/abi_time.h"

namespace uctrace::recorder {

// Pid 0 is this process. None if it has ended, or the kernel does not count delays.
std::optional<abi::SchedulingRow> ReadScheduling(int32_t pid);

// How long the calling thread has waited for a CPU, in nanoseconds.
uint64_t ReadOwnDelay();

}  // namespace uctrace::recorder
