// The NVML helper: the only process that loads NVML,
// since a call to a sick GPU may never return and may make its caller unkillable. It listens for
// Xid errors, and answers with NvmlNews. Each message from the daemon asks for a survey.
#pragma once

#include <chrono>
#include <cstdint>

#include "daemon/gpu/news.h"
#include "os/fd.h"

namespace uctrace::daemon {

inline constexpr char kNvmlRole[] = "uctraced-nvml";
inline constexpr uint32_t kMostGpus = 64;

// Returns the exit status, when the daemon closes the socket.
int RunNvmlHelper();

inline int64_t SteadyNs(os::Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

inline os::Clock::time_point SteadyTime(int64_t ns) {
  return os::Clock::time_point(std::chrono::nanoseconds(ns));
}

}  // namespace uctrace::daemon
