// A worker: uctraced executed afresh, to do as one user all that involves that user's files and
// processes. It gets Tasks on os::kPassedFd and answers each with Replies (proto/worker.proto).
#pragma once

#include <cstddef>
#include <optional>

#include "model/result.h"
#include "os/fd.h"
#include "proto/worker.pb.h"

namespace uctrace::daemon {

inline constexpr char kWorkerFlag[] = "--worker";
inline constexpr size_t kLongestPacket = 128 << 10;

Status BecomeOwner(const proto::Task& task);

// Returns the exit status, when the daemon closes the socket.
int RunWorker();

// Waits for the next one. Empty once the daemon has closed the socket.
std::optional<proto::Task> ReceiveTask(os::ScopedFd& segment);

}  // namespace uctrace::daemon
