// A memory cgroup's count of OOM kills, which is all that tells one from any other SIGKILL, and how
// far it is from the next.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string_view>

#include "os/fd.h"

namespace uctrace::daemon {

// The file that holds the count, in cgroup v1 or v2. `cgroups` is the text of /proc/<pid>/cgroup.
std::optional<std::filesystem::path> FindOomCounter(
    std::string_view cgroups, const std::filesystem::path& root = "/sys/fs/cgroup");

// How much more the cgroup of that file may put into a tmpfs, if a quarter of its memory and of
// that of each cgroup above it is to stay free or reclaimable.
uint64_t RoomInMemory(const std::filesystem::path& counter);

// Shared by the processes of one cgroup, so that each kill is put down to only one of them: the
// launcher's clean-up follows with the same signal.
class OomCounter {
 public:
  explicit OomCounter(const std::filesystem::path& file);

  // Call it regularly, so that the kill of an unrecorded process is forgotten in time.
  void Poll(os::Clock::time_point now);

  // For each process that may have died of SIGKILL, in the order of their deaths.
  bool TakeKill(os::Clock::time_point now);

 private:
  std::optional<uint64_t> Read() const;

  os::ScopedFd file_;
  uint64_t count_ = 0;
  os::Clock::time_point polled_;
  std::deque<os::Clock::time_point> kills_;  // Those not yet put down to a process.
};

}  // namespace uctrace::daemon
