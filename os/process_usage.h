// What /proc says of a process's memory and CPU time.
#pragma once

#include <cstdint>
#include <optional>

namespace uctrace::os {

struct ProcessUsage {
  uint64_t resident = 0;  // Bytes.
  int64_t cpu_ns = 0;
  bool stopped = false;  // By a signal or a debugger.
};

// None for a process that has ended, or has given up its memory on the way there.
std::optional<ProcessUsage> UsageOf(int32_t pid);

// Whether it has made a timer with timer_create.
bool HasTimer(int32_t pid);

// The anonymous and shared memory of all processes together, in bytes.
uint64_t MemoryInUse();

}  // namespace uctrace::os
