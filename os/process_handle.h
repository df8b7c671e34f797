// Watching a process that is not our child.
#pragma once

#include <cstdint>
#include <optional>

#include "os/fd.h"

namespace uctrace::os {

// Uses a pidfd where the kernel has them, and otherwise /proc, where the start time tells the
// process from a later one with its pid. Any thread may ask.
class ProcessHandle {
 public:
  ProcessHandle() = default;
  explicit ProcessHandle(int32_t pid);

  // From the parts of an earlier handle.
  ProcessHandle(int32_t pid, uint64_t start_ticks, ScopedFd pidfd)
      : pid_(pid), start_ticks_(start_ticks), pidfd_(std::move(pidfd)) {}

  // The process that made a connection, even if it has been reaped since (Linux 6.16).
  static ProcessHandle OfPeer(int socket, int32_t pid);

  // Makes later handles work as on kernels before 5.3. Call it before threads start.
  static void AvoidPidfds();

  // False for a process outside our pid namespace, of which the methods below know nothing.
  bool known() const { return pid_ > 0 || pidfd_; }
  int32_t pid() const { return pid_; }
  uint64_t start_ticks() const { return start_ticks_; }
  int pidfd() const { return pidfd_.get(); }  // Readable once it has ended; -1 if there is none.

  bool MainThreadEnding() const;  // The kernel has begun to tear it down, or has finished.
  bool Ended() const;             // All of its threads are gone.
  bool Reaped() const;

  // As from waitpid. /proc has it from the start of the end until the process is reaped, and a
  // pidfd (Linux 6.15) from then on.
  std::optional<int> WaitStatus() const;

 private:
  struct Stat;
  std::optional<Stat> ReadStat() const;

  int32_t pid_ = 0;
  uint64_t start_ticks_ = 0;
  ScopedFd pidfd_;
};

}  // namespace uctrace::os
