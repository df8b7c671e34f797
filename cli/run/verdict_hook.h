// The hook of `run --on-verdict`. A helper waits for the verdicts and runs it, because a launcher's
// clean-up may kill `run` before there is one.
#pragma once

#include <string>

#include "os/helper.h"

namespace uctrace::cli {

struct HookTask {
  std::string command;
  std::string daemon;
  std::string run_id;
  bool inside_launcher = false;  // Which would wait for all that keeps its pipes open.
};

// Ending this process does not end the helper.
Result<os::Helper> StartHookHelper(const HookTask& task);

// Once the run has ended. Returns when the hook has run for its last job.
void AwaitHookHelper(os::Helper& helper);

inline constexpr char kHookRole[] = "uctrace-hook";
int RunHookHelper();

}  // namespace uctrace::cli
