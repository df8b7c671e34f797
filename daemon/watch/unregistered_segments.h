// Finds the processes that have not registered with this daemon: those that started before it,
// were refused by a limit, or had a daemon that has died.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/watch/node.h"

namespace uctrace::daemon {

class UnregisteredSegments {
 public:
  os::Clock::time_point due() const { return due_; }

  // Claims each segment and offers it. `watch` returns false if it has no room for that user.
  void Sweep(const std::set<std::string>& watched, const std::function<bool(Arrival)>& watch);

 private:
  os::Clock::time_point due_;
  // A segment that is still there after it was watched could not be read, and will stay so.
  std::set<std::string> tried_;
};

}  // namespace uctrace::daemon
