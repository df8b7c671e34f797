// What the daemon and a worker or a drainer say to each other.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/report.h"
#include "recorder/abi_time.h"

namespace uctrace::daemon {

// The segment's descriptor is attached.
struct Task {
  // What only the daemon knows of the process.
  model::DumpReason reason = model::DumpReason::kRequested;
  std::optional<model::Death> death;
  model::TimeNs last_progress = 0;
  model::TimeNs stood_until = 0;
  bool in_long_wait = false;  // Its job seems to hang, so the dump keeps the process's output.
  std::vector<model::Usage> usage;
  std::optional<abi::SchedulingRow> scheduling;
  std::string trace_problem;          // Tracer::ProblemOf.
  std::vector<model::GpuState> gpus;  // GpuWatch fills it.

  // Where the dump goes.
  bool to_memory = false;           // It has no rings, and goes into the reply instead of to disk.
  bool only_tables = false;         // Likewise, and it has no stacks.
  std::string held;                 // Such a dump, which is to be written beside this one.
  std::string requested_work_path;  // Comes before the process's own.
  bool may_spill = false;           // A failure that no work path takes goes to store::SpillPath.
  uint32_t excess = 0;              // Ager::Excess.

  // The segment.
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool adopted = false;  // It did not register.
  std::string segment;
  int32_t pid = 0;        // 0 if the kernel has not named the process.
  bool has_root = false;  // An empty message follows, with the process's root directory attached.

  // The daemon's settings, for a process that has none of its own.
  std::string work_path;
  model::DurationNs stall_timeout = 0;
  uint32_t record_num = 0;
  bool exit_dumps = false;
  bool full_history = false;
  uint64_t max_trace_bytes = 0;  // Of a job. 0 is no limit.

  // For a daemon that serves a node, these guard `work_path`.
  bool serves_node = false;
  std::optional<uint64_t> min_free;
  uint64_t max_trace_bytes_in_node = 0;
  std::string work_path_error;  // Why it must not be used at all.

  // What is left out, in this order, after attempts that crashed or hung.
  bool without_records = false;
  bool without_lines = false;
  bool without_stacks = false;
  bool without_own_path = false;   // The process's own work path hangs.
  bool without_last_path = false;  // So does the daemon's.
};

// A worker announces each stage after the first, and then sends a reply that is kDone.
struct Reply {
  enum class Stage : uint8_t {
    kReading,   // The segment, the process and the program's files.
    kOwnPath,   // Writing to the process's own work path.
    kLastPath,  // Writing to the daemon's, or to the one that was asked for.
    kSpill,     // Writing to store::SpillPath.
    kDone,
  };
  enum class Outcome : uint8_t {
    kUnreadable,
    kUnwritable,  // Another attempt may succeed.
    kRefused,     // By a limit.
    kWritten,
    kNeedless,  // It is switched off, or was written before.
    kDropped,   // It was unwritable, and its segment has been removed.
  };
  Stage stage = Stage::kReading;
  model::Report report;
  Outcome outcome = Outcome::kUnreadable;
  bool lacked_memory = false;
  std::string held;  // Of a task that was to_memory. Empty if it did not fit.

  // Of a dump that was written.
  uint64_t bytes = 0;
  uint64_t overwritten = 0;
  uint64_t dropped = 0;
  uint64_t malformed = 0;
};

std::string Pack(const Task& task);
std::string Pack(const Reply& reply);
std::optional<Task> UnpackTask(std::string_view message);
std::optional<Reply> UnpackReply(std::string_view untrusted);

}  // namespace uctrace::daemon
