// A drainer: the helper that writes the traces of one job as its owner. It gets a Task
// (daemon/dump/task.h) for each process, and sends a sentence for each problem.
// If its daemon is killed, it goes on until those processes have ended.
#pragma once

#include <cstddef>

namespace uctrace::daemon {

inline constexpr char kDrainerRole[] = "uctraced-drain";
inline constexpr size_t kLongestProblem = 1024;  // Each message of a drainer is one.

int RunDrainer();  // Returns the exit status.

}  // namespace uctrace::daemon
