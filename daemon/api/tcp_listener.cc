#include "daemon/api/tcp_listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "os/unix_socket.h"

namespace uctrace::daemon {
namespace {

constexpr size_t kMostConnections = 512;
constexpr ptrdiff_t kMostConnectionsPerHost = 128;
constexpr int kTickMs = 1000;
constexpr std::chrono::milliseconds kAcceptPause{100};

void SwitchOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

std::pair<std::string, std::string> HostAndPort(const sockaddr_storage& address, socklen_t size) {
  char host[NI_MAXHOST] = {};
  char port[NI_MAXSERV] = {};
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), size, host, sizeof host, port,
              sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return {host, port};
}

}  // namespace

Result<std::unique_ptr<TcpListener>> TcpListener::Start(const std::string& address,
                                                        Handlers handlers) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), &address[colon + 1], &hints, &found)) {
    return Error{"cannot listen at " + address + ": " + gai_strerror(error)};
  }
  std::vector<os::ScopedFd> sockets;
  int error = 0;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    os::ScopedFd fd(socket(one->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd) SwitchOn(fd.get(), SOL_SOCKET, SO_REUSEADDR);
    if (fd && bind(fd.get(), one->ai_addr, one->ai_addrlen) == 0 &&
        listen(fd.get(), SOMAXCONN) == 0) {
      sockets.push_back(std::move(fd));
    } else {
      error = errno;
    }
  }
  freeaddrinfo(found);
  if (sockets.empty()) return os::SystemError("cannot listen at " + address, error);
  return std::make_unique<TcpListener>(std::move(sockets), std::move(handlers));
}

TcpListener::TcpListener(std::vector<os::ScopedFd> sockets, Handlers handlers)
    : sockets_(std::move(sockets)),
      handlers_(std::move(handlers)),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

TcpListener::~TcpListener() {
  thread_.request_stop();
  shutdown(sockets_.front().get(), SHUT_RDWR);  // Wakes the thread.
}

std::string TcpListener::address() const {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  getsockname(sockets_.front().get(), reinterpret_cast<sockaddr*>(&own), &size);
  const auto [host, port] = HostAndPort(own, size);
  return (own.ss_family == AF_INET6 ? "[" + host + "]" : host) + ":" + port;
}

void TcpListener::Serve(const std::stop_token& stop) {
  std::vector<pollfd> wanted;
  wanted.reserve(sockets_.size());
  for (const os::ScopedFd& socket : sockets_) wanted.push_back({socket.get(), POLLIN, 0});
  while (poll(wanted.data(), wanted.size(), kTickMs), !stop.stop_requested()) {
    for (const pollfd& listener : wanted) {
      if (listener.revents != 0) Accept(listener.fd);
    }
    handlers_.tick();
  }
}

void TcpListener::Accept(int listener) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  os::ScopedFd socket(
      accept4(listener, reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && errno != EAGAIN) std::this_thread::sleep_for(kAcceptPause);
  if (!socket) return;
  // gRPC does not say when it closes a connection.
  std::erase_if(connections_, [](const auto& connection) {
    return os::InodeOfSocket(connection.first) != connection.second.inode;
  });
  const std::string host = HostAndPort(peer, size).first;
  const auto is_of_host = [&](const auto& connection) { return connection.second.host == host; };
  if (connections_.size() >= kMostConnections ||
      std::ranges::count_if(connections_, is_of_host) >= kMostConnectionsPerHost) {
    Count(Metric::kRefusedConnections);
    return LogRefusal(kUnknownUser, "refused " + host + ": too many connections are open");
  }
  SwitchOn(socket.get(), IPPROTO_TCP, TCP_NODELAY);
  connections_[socket.get()] = {os::InodeOfSocket(socket.get()), host};
  handlers_.adopt(std::move(socket));
}

}  // namespace uctrace::daemon
