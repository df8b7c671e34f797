// What clients ask of a daemon, and its answers. proto/daemon.proto explains each field.
#pragma once

#include "model/report.h"

namespace uctrace::model {

struct DaemonInfo {
  std::string version;
  int32_t pid = 0;
  std::string work_path;
  bool is_private = false;
};

enum class Scope : uint8_t { kWatched, kUnwatched };

struct DumpRequest {
  Scope scope = Scope::kWatched;
  std::optional<std::string> job_key;  // All, if neither this nor `pid` is set.
  std::optional<int32_t> pid;
  std::string work_path;
};

struct RunBegin {
  std::string id;
  int32_t rank = 0;  // Of a caller inside a launcher.
  bool save_orphans = false;
  bool wants_verdicts = false;
};

struct RunEnd {
  std::string id;
  int32_t child_pid = 0;
  int32_t wait_status = 0;
  bool interrupted = false;
};

struct RunOutcome {
  bool summarize = false;
  Reports ended;
  Reports living;
};

struct Verdict {
  uint64_t number = 0;
  std::string job;
  std::string name;
  std::string json;
};

struct Stall {
  uint64_t number = 0;
  Reports reports;
};

}  // namespace uctrace::model
