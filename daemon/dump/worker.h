// A worker: the helper that does, as one user, all that involves that user's files and processes.
// It gets Tasks and answers each with Replies (proto/worker.proto).
#pragma once

#include <cstddef>
#include <optional>

#include "os/fd.h"
#include "proto/worker.pb.h"

namespace uctrace::daemon {

inline constexpr char kWorkerRole[] = "uctraced-worker";
inline constexpr size_t kLongestMessage = 1 << 20;

int RunWorker();

// Waits for the next one. Empty once the daemon has closed the channel.
std::optional<proto::Task> ReceiveTask(os::ScopedFd& segment);

}  // namespace uctrace::daemon
