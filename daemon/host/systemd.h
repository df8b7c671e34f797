// The daemon's dealings with systemd. Without systemd, all of this does nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/watch/segment.h"
#include "os/process_handle.h"

namespace uctrace::daemon {

// A process that an earlier daemon watched.
struct KeptProcess {
  std::string key;  // In the descriptor store.
  std::string segment_name;
  os::ScopedFd segment;
  os::ScopedFd connection;
  os::ScopedFd pidfd;
};

struct Inheritance {
  os::ScopedFd listener;
  std::vector<KeptProcess> processes;
};

// The activated socket and the descriptor store. Call it once, before any file is opened.
Inheritance Inherit();

// `pidfd` is empty where the kernel has none.
os::ProcessHandle HandleOfKept(const Segment& segment, os::ScopedFd pidfd);

// Puts a process's descriptors in the store, and returns their key. The connection goes there too:
// it has the owner's credentials, and its hang-up will tell the order of deaths.
std::string Keep(const Segment& segment, const os::ProcessHandle& handle, int connection);
void StopKeeping(const std::string& key);

void Notify(const std::string& state);

// How often to send WATCHDOG=1.
std::optional<os::Clock::duration> WatchdogInterval();

}  // namespace uctrace::daemon
