// The settings that a daemon applies to a recorded process. The agent only passes them on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"
#include "model/result.h"

namespace uctrace::config {

inline constexpr char kWorkPathVariable[] = "UCTRACE_WORK_PATH";
inline constexpr char kStallTimeoutVariable[] = "UCTRACE_STALL_TIMEOUT";
inline constexpr char kRecordNumVariable[] = "UCTRACE_RECORD_NUM";
inline constexpr char kExitDumpsVariable[] = "UCTRACE_EXIT_DUMPS";
inline constexpr char kDeviceFlushTimeoutVariable[] = "UCTRACE_DEVICE_FLUSH_TIMEOUT";
inline constexpr char kFullHistoryVariable[] = "UCTRACE_FULL_HISTORY";
inline constexpr char kCancelDeadlockVariable[] = "UCTRACE_CANCEL_DEADLOCK";
inline constexpr char kNodesVariable[] = "UCTRACE_NODES";
inline constexpr char kRunIdVariable[] = "UCTRACE_RUN_ID";
inline constexpr char kSocketVariable[] = "UCTRACE_SOCKET";

struct DumpSettings {
  model::DurationNs stall_timeout = 300'000'000'000;  // 0 is off.
  uint32_t record_num = 10;
  bool exit_dumps = true;             // Else a process that ends well leaves no directory.
  std::vector<std::string> warnings;  // A sentence for each bad value, which was passed over.
  model::DurationNs device_flush_timeout = 2'000'000'000;  // How long a dump waits for a GPU.
  bool full_history = false;  // Else a process that ends well keeps only its last events.
  bool cancel_deadlock = false;
};

Error IsNot(std::string_view text, std::string_view expected);  // "'text' is not expected".

Result<model::DurationNs> ParseStallTimeout(std::string_view text);
Result<uint32_t> ParseRecordNum(std::string_view text);
Result<model::DurationNs> ParseDeviceFlushTimeout(std::string_view text);
Result<bool> ParseOnOrOff(std::string_view text);

// From this process's own environment.
DumpSettings OwnSettings(DumpSettings defaults = {});
// UCTRACE_WORK_PATH, else $HOME/uctrace.
Result<std::filesystem::path> OwnWorkPath();

// From the environment that `process` recorded.
DumpSettings SettingsOf(const model::Process& process, DumpSettings defaults);
std::optional<std::filesystem::path> WorkPathOf(const model::Process& process);  // Absolute.
std::string_view VariableOf(const model::Process& process, std::string_view name);

// The value of one of this process's variables; empty if it is not set.
std::string_view OwnVariable(const char* name);

// The cores that its scheduler has given it; 1 if that is not known.
int32_t CoresOf(const model::Process& process);

}  // namespace uctrace::config
