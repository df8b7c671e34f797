// The gRPC service of proto/daemon.proto, on the Unix socket.
#pragma once

#include <memory>

#include "os/fd.h"

namespace uctrace::daemon {

class LocalCalls;

class Service {
 public:
  explicit Service(LocalCalls& calls);
  ~Service();  // Gives the calls in progress a moment to finish.

  // Takes over a connection that was accepted on the daemon's socket. gRPC and its threads start
  // with the first.
  void Adopt(os::ScopedFd connection);

 private:
  class Impl;
  LocalCalls& calls_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace uctrace::daemon
