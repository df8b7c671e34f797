// The gRPC service of proto/daemon.proto. On the Unix socket.
#pragma once

#include <memory>

#include "os/fd.h"

namespace uctrace::daemon {

class Admission;
class Node;

class Service {
 public:
  Service(Node& node, Admission& admission);
  ~Service();  // Gives the calls in progress a moment to finish.

  // Takes over a connection that was accepted on the daemon's socket.
  void Adopt(os::ScopedFd connection);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace uctrace::daemon
