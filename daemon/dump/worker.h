// A worker: the helper that does, as one user, all that involves that user's files and processes.
// It gets Tasks and answers each with Replies (daemon/dump/task.h).
#pragma once

#include <cstddef>
#include <optional>

#include "daemon/dump/task.h"
#include "os/fd.h"

namespace uctrace::daemon {

inline constexpr char kWorkerRole[] = "uctraced-worker";
inline constexpr size_t kLongestMessage = 1 << 20;

int RunWorker();

// Waits for the next one. Empty once the daemon has closed the channel.
std::optional<Task> ReceiveTask(os::ScopedFd& segment);

}  // namespace uctrace::daemon
