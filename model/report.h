// What a daemon says of a process. proto/daemon.proto explains each field.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/dump.h"
#include "model/failure.h"
#include "model/fields.h"

namespace uctrace::model {

// What a thread is doing, or did last.
struct CallSummary {
  enum class State : uint8_t { kReturned, kInside, kPolling };
  std::string name;
  State state = State::kReturned;
  DurationNs age = 0;
};
UCTRACE_FIELDS(CallSummary, name, state, age)

// What a process's segment says about it.
struct ProcessSummary {
  std::string job_key;
  std::string job_name;
  std::string run_id;
  std::string host;
  TimeNs start_time = 0;
  int32_t rank = -1;
  int32_t world_size = 0;
  uint32_t spawn = 0;
  std::string program;
  MpiPhase mpi_phase = MpiPhase::kNotStarted;
  std::optional<CallSummary> call;
  std::vector<std::string> warnings;
};
UCTRACE_FIELDS(ProcessSummary, job_key, job_name, run_id, host, start_time, rank, world_size, spawn,
               program, mpi_phase, call, warnings)

struct TransportCounters {
  std::string name;
  std::string device;
  uint64_t operations = 0;
  uint64_t bytes = 0;
};
UCTRACE_FIELDS(TransportCounters, name, device, operations, bytes)

// What a process has done since it started.
struct Counters {
  int64_t monotonic_ns = 0;
  uint64_t calls = 0;
  uint64_t fruitless_polls = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  std::vector<TransportCounters> transports;
};
UCTRACE_FIELDS(Counters, monotonic_ns, calls, fruitless_polls, messages, bytes, transports)

// What became of reading or dumping one process.
struct Report {
  int32_t pid = 0;
  uint32_t uid = 0;
  std::string segment;
  bool readable = false;  // Else `process` is empty.
  ProcessSummary process;
  std::optional<Death> death;
  std::string directory;
  std::string work_path;
  std::string error;
  std::vector<std::string> warnings;
  bool stalled = false;
  bool omitted = false;
  std::optional<Counters> totals;
  std::string verdict;
  bool told = false;

  bool Failed() const { return death && IsFailure(*death, process.mpi_phase); }
};
UCTRACE_FIELDS(Report, pid, uid, segment, readable, process, death, directory, work_path, error,
               warnings, stalled, omitted, totals, verdict, told)

using Reports = std::vector<Report>;

}  // namespace uctrace::model
