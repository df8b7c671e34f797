// A reader: the helper that reads one user's dumps and segments, as that user. It gets ReaderTasks
// (proto/reader.proto).
#pragma once

namespace uctrace::daemon {

inline constexpr char kReaderRole[] = "uctraced-reader";

int RunReader();

}  // namespace uctrace::daemon
