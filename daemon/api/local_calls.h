// The calls of proto/daemon.proto on the Unix socket, whether they come by gRPC or on a channel.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "daemon/watch/admission.h"
#include "daemon/watch/node.h"
#include "os/channel.h"

namespace uctrace::proto {
class LocalRequest;
}

namespace uctrace::daemon {

class LocalCalls {
 public:
  LocalCalls(Node& node, Admission& admission) : node_(node), admission_(admission) {}
  ~LocalCalls() { Stop(); }  // Waits for the calls on channels.

  // Makes the calls that only wait give up.
  void Stop() { stopping_ = true; }

  // The call's own reply, serialized. Any thread may call it.
  Result<std::string> Answer(const os::Peer& caller, const proto::LocalRequest& request,
                             const Node::Cancelled& cancelled);

  // Serves a connection's one call on a thread of its own. `ticket` is the connection's.
  void Serve(os::ScopedFd connection, const os::Peer& caller, Admission::Ticket ticket);

  void ForgetFinished();  // On the thread that calls Serve.

 private:
  struct Call {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  Result<std::string> BeginRun(const os::Peer& caller, const model::RunBegin& run);
  void Converse(os::Channel& channel, const os::Peer& caller);

  Node& node_;
  Admission& admission_;
  std::atomic<bool> stopping_ = false;
  std::list<Call> calls_;
};

}  // namespace uctrace::daemon
