// The daemon's side of TCP as a whole. Only for the main thread.
#pragma once

#include <future>
#include <list>
#include <mutex>

#include "daemon/api/server.h"
#include "daemon/api/tcp_listener.h"

namespace uctrace::daemon {

class RemoteAccess {
 public:
  RemoteAccess(Node& node, Admission& admission)
      : node_(node), admission_(admission), archive_(node) {}

  // Reads the certificates again. If they cannot be used, the old ones stay.
  Status Apply(const config::Remote& settings);

 private:
  void Replace(std::unique_ptr<RemoteServer> server);

  Node& node_;
  Admission& admission_;
  Archive archive_;
  std::string address_;
  Trust trust_;
  std::list<std::future<void>> retiring_;  // Servers that finish their calls.
  std::mutex mutex_;                       // For server_, which the listener's thread uses.
  std::unique_ptr<RemoteServer> server_;
  std::unique_ptr<TcpListener> listener_;
};

}  // namespace uctrace::daemon
