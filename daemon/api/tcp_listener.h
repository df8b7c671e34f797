// Accepts TCP connections, up to a limit. Callers are not known yet, and must not be able to use up
// the descriptors that recording needs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "os/fd.h"

namespace uctrace::daemon {

class TcpListener {
 public:
  struct Handlers {
    std::function<void(os::ScopedFd)> adopt;
    std::function<void()> tick;  // About once a second.
  };

  // `address` is "HOST:PORT". The handlers are called on a thread of its own.
  static Result<std::unique_ptr<TcpListener>> Start(const std::string& address, Handlers handlers);

  TcpListener(std::vector<os::ScopedFd> sockets, Handlers handlers);
  ~TcpListener();

  std::string address() const;  // With the port that the kernel chose, if 0 was asked for.

 private:
  struct Connection {
    uint64_t inode = 0;
    std::string host;
  };

  void Serve(const std::stop_token& stop);
  void Accept(int listener);

  const std::vector<os::ScopedFd> sockets_;
  const Handlers handlers_;
  std::map<int, Connection> connections_;  // By descriptor. Some may have been closed.
  std::jthread thread_;
};

}  // namespace uctrace::daemon
