// The helper of `run` that touches the work path: it checks that, and says on stderr what became of
// the jobs. So neither a fault in the analysis nor a file system that hangs can take the job down.
#pragma once

#include <chrono>

#include "model/requests.h"
#include "model/result.h"

namespace uctrace::cli {

// What `run` has its helper check or say.
struct RunTask {
  enum class Kind : uint8_t { kCheckWorkPath, kEnd, kStall };
  Kind kind = Kind::kCheckWorkPath;
  std::string id;
  std::string work_path;
  model::TimeNs start_time = 0;
  bool inside_launcher = false;
  std::vector<std::string> warned;  // What was said before the command started.
  bool complete = false;            // No dump was written that `dumped` does not know of.
  int32_t wait_status = 0;          // Of the command, once it has ended.
  model::Reports dumped;
  model::Reports living;
};

// For kCheckWorkPath, the answer says why the work path is unwritable.
Result<std::string> AskHelper(const RunTask& task, std::chrono::seconds timeout);

inline constexpr char kSummaryRole[] = "uctrace-summary";

// It gets one RunTask, and answers when it is done.
int RunSummaryHelper();

}  // namespace uctrace::cli
