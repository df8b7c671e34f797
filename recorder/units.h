// Sizes and durations as people type them. Uses only libc, so that the agent and the tools agree.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace uctrace::recorder {

// "4096", "4M", "4 MiB", "1.5g". Every prefix is a power of 1024.
std::optional<uint64_t> ParseSize(std::string_view text);

// "300", "0.5", "250ms", "5m", "2 h", "7d", in nanoseconds. A bare number counts seconds.
std::optional<uint64_t> ParseDuration(std::string_view text);

// 1, true, yes, on; 0, false, no, off and the empty text.
std::optional<bool> ParseSwitch(std::string_view text);

// The agent's own settings, in bytes: UCTRACE_BUFFER_SIZE (each thread's ring, rounded down to a
// power of two) and UCTRACE_TABLE_SIZE (all tables of a process).
struct SizeSetting {
  const char* variable;
  uint64_t otherwise;
  uint64_t least;
  uint64_t most;
  const char* range;
};
inline constexpr SizeSetting kBufferSize = {"UCTRACE_BUFFER_SIZE", 3 << 20, 4 << 10, 1 << 30,
                                            "4K to 1G"};
inline constexpr SizeSetting kTableSize = {"UCTRACE_TABLE_SIZE", 64 << 20, 1 << 20, 1 << 30,
                                           "1M to 1G"};
// With kTraceVariable: the most that the traces of a job may take on one node.
inline constexpr SizeSetting kTraceSize = {"UCTRACE_TRACE_SIZE", uint64_t{2} << 30, 64 << 10,
                                           uint64_t{1} << 50, "64K to 1024T"};
inline constexpr char kTraceVariable[] = "UCTRACE_TRACE";

}  // namespace uctrace::recorder
