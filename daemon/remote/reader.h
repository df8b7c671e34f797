// A reader: a program executed afresh, to read one user's dumps and segments as that user. It gets
// ReaderTasks (proto/reader.proto) in frames on os::kPassedFd.
#pragma once

namespace uctrace::daemon {

inline constexpr char kReaderFlag[] = "--reader";

// Returns the exit status, when the daemon closes the socket.
int RunReader();

}  // namespace uctrace::daemon
