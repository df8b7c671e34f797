// What only an observer outside the process knows: why it was dumped, and how it ended.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/code.h"
#include "model/devices.h"
#include "model/event.h"
#include "model/fields.h"

namespace uctrace::model {

enum class DumpKind : uint8_t { kSchedule, kStackcore, kExit };

enum class DumpReason : uint8_t {
  kEnded,  // stackcore and exit.
  kError,  // An MPI or UCX error.
  kStall,
  kRequested,    // uctrace-ctl dump.
  kShutdown,     // The daemon was told to stop while the process lived.
  kApplication,  // The program asked.
};

struct Death {
  // Neither is set if the status could not be learned.
  std::optional<int32_t> exit_code;
  std::optional<int32_t> signal;
  // When the daemon noticed, before any dumping. 0 if no daemon was watching.
  TimeNs time = 0;
  // Its place among the deaths that one daemon saw, from 1, by the order of hang-ups; 0 if unknown.
  uint64_t order = 0;
  bool out_of_memory = false;  // Its cgroup's count of OOM kills rose as it died of SIGKILL.
};
UCTRACE_FIELDS(Death, exit_code, signal, time, order, out_of_memory)

// What the daemon read of a living process.
struct Usage {
  TimeNs time = 0;
  uint64_t resident = 0;  // Bytes.
  DurationNs cpu = 0;     // Of all its threads, since it started.
};
UCTRACE_FIELDS(Usage, time, resident, cpu)

// Of a process that ran with UCTRACE_TRACE.
struct TraceSummary {
  uint64_t bytes = 0;     // Of the trace's file, as far as it belongs to this dump.
  uint64_t records = 0;   // In the trace or in the dump's rings.
  uint64_t missing = 0;   // In neither.
  bool at_limit = false;  // The trace had reached its size limit, or the disk was full.
};

struct Dump {
  DumpKind kind = DumpKind::kSchedule;
  DumpReason reason = DumpReason::kRequested;
  TimeNs time = 0;  // When the segment was copied.
  int32_t pid = 0;  // From the kernel.
  uint32_t uid = 0;
  std::string directory;  // Where it was loaded from; not stored.
  std::optional<Death> death;
  DurationNs stall_timeout = 0;  // In force for this process; 0 is off.
  // When the daemon last saw the process get anything done, fruitless polls aside; 0 if unknown.
  TimeNs last_progress = 0;
  // Until when it had not moved since its last dump with stacks; 0 if unknown.
  TimeNs stood_until = 0;
  bool stopped = false;      // By SIGSTOP or a debugger.
  bool has_timer = false;    // One of timer_create, so its own code may yet run.
  std::vector<Usage> usage;  // Oldest first.
  // A live process: those of all its threads. A dead one: that of the thread which began its end.
  std::vector<Stack> stacks;
  std::vector<std::string> notes;  // What could not be had, and why: "no stacks: ptrace is denied".
  Hardware hardware;
  std::optional<TraceSummary> trace;
};

}  // namespace uctrace::model
