// The helper of `run` that touches the work path: it checks that, and says on stderr what became of
// the jobs. So neither a fault in the analysis nor a file system that hangs can take the job down.
#pragma once

namespace uctrace::cli {

inline constexpr char kSummaryRole[] = "uctrace-summary";

// It gets one RunTask (proto/worker.proto), and answers when it is done.
int RunSummaryHelper();

}  // namespace uctrace::cli
