// A drainer: uctraced executed afresh, to write the traces of one job as its owner. It gets a Task
// (proto/worker.proto) for each process on os::kPassedFd, and sends a sentence for each problem.
// If its daemon is killed, it goes on until those processes have ended.
#pragma once

namespace uctrace::daemon {

inline constexpr char kDrainerFlag[] = "--drainer";

int RunDrainer();  // Returns the exit status.

}  // namespace uctrace::daemon
