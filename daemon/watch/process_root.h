// The files as a process in a container, or with a private /tmp, sees them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "os/fd.h"

namespace uctrace::daemon {

// It keeps the process's mounts in place after its death, until its dump has read its program.
struct ProcessRoot {
  os::ScopedFd mounts;
  os::ScopedFd directory;
};

class ProcessRoots {
 public:
  // Null if the process has the daemon's own mounts, or does not show them.
  std::shared_ptr<const ProcessRoot> Of(int32_t pid);

 private:
  std::map<std::string, std::weak_ptr<const ProcessRoot>> by_namespace_;
};

}  // namespace uctrace::daemon
