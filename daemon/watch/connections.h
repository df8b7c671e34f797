// The connections to the daemon's socket, and the pidfds of the processes that it watches. They
// share one epoll set, which lists events in the order in which they happened: that of the deaths.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "daemon/api/local_calls.h"
#include "daemon/api/service.h"
#include "daemon/host/systemd.h"
#include "daemon/watch/node.h"
#include "daemon/watch/registration.h"

namespace uctrace::daemon {

class Connections {
 public:
  // Its events in `epoll` have keys from `first_key` on.
  Connections(Node& node, Admission& admission, int epoll, uint64_t first_key)
      : node_(node),
        calls_(node, admission),
        admission_(admission),
        epoll_(epoll),
        next_key_(first_key) {}

  void Add(os::ScopedFd socket);
  void Restore(KeptProcess process);
  Status Watch(Arrival arrival);

  void Handle(uint64_t key, model::TimeNs time);

  // gRPC does not say when it closes a client's connection, so this looks.
  void ForgetClosedClients();

 private:
  struct Connection {
    os::ScopedFd socket;
    os::Peer peer;
    Admission::Ticket ticket;
    bool is_agent = false;
    AgentReader reader;
    os::ScopedFd attached;
    std::optional<Node::Id> process;
  };
  struct Client {
    uint64_t inode = 0;
    Admission::Ticket ticket;
  };

  std::optional<uint64_t> TryPoll(int fd, uint32_t flags = 0);
  void Close(uint64_t key);
  void HandOver(Connection& connection, bool speaks_grpc);
  Result<bool> ReadMessages(Connection& connection);  // False once the connection is over.
  Status Obey(const AgentRequest& request, Connection& connection);

  Node& node_;
  LocalCalls calls_;
  Service service_{calls_};
  Admission& admission_;
  const int epoll_;
  uint64_t next_key_;
  std::map<uint64_t, Connection> connections_;
  std::map<uint64_t, std::pair<Node::Id, os::ScopedFd>> pidfds_;
  std::map<int, Client> clients_;  // By descriptor.
  os::Clock::time_point clients_checked_;
};

}  // namespace uctrace::daemon
