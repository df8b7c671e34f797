// Unix sockets. An address is a path, or '@' and the name of an abstract socket.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/fd.h"

namespace uctrace::os {

// Both give a non-blocking stream socket, or none and set errno.
ScopedFd TryListen(const std::string& address);
ScopedFd TryConnect(const std::string& address);

struct Credentials {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<gid_t> groups;

  bool operator==(const Credentials&) const = default;
};

// The other end of a connection, as the kernel saw it when the connection was made.
struct Peer {
  int32_t pid = 0;  // 0 if it lies outside our pid namespace.
  Credentials user;
};
Result<Peer> PeerOf(int socket);

std::string AddressOf(int listener);

// 0 if `fd` is closed or no socket. It never waits for a file system.
uint64_t InodeOfSocket(int fd);

// The addresses of the abstract sockets that listen in this network namespace.
std::vector<std::string> ListeningAbstractSockets(std::string_view prefix);

// Like sendmsg, but never blocks. `attached` may be -1.
ssize_t TrySend(int socket, std::array<std::string_view, 2> parts, int attached);

// Like recv, but never blocks. Sets `attached` if a descriptor came along.
ssize_t TryReceive(int socket, std::span<char> buffer, ScopedFd& attached);

}  // namespace uctrace::os
