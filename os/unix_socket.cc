#include "os/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <sstream>

namespace uctrace::os {
namespace {

using Attach = int (*)(int, const sockaddr*, socklen_t);

ScopedFd TryOpen(const std::string& address, Attach attach) {
  sockaddr_un name{AF_UNIX, {}};
  if (address.empty() || address.size() >= sizeof name.sun_path) {
    errno = address.empty() ? EINVAL : ENAMETOOLONG;
    return {};
  }
  address.copy(name.sun_path, address.size());
  if (name.sun_path[0] == '@') name.sun_path[0] = '\0';
  ScopedFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const socklen_t size = offsetof(sockaddr_un, sun_path) + address.size();
  if (fd && attach(fd.get(), reinterpret_cast<sockaddr*>(&name), size) != 0) fd.Reset();
  return fd;
}

// A message with room for one descriptor. The kernel closes those that find none.
struct Envelope {
  Envelope(char* bytes, size_t size) : data{{{bytes, size}}} {
    header.msg_iov = data.data();
    header.msg_iovlen = data.size();
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  std::array<iovec, 2> data;
  msghdr header{};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
};

}  // namespace

ScopedFd TryListen(const std::string& address) {
  ScopedFd fd = TryOpen(address, bind);
  if (fd && listen(fd.get(), SOMAXCONN) != 0) fd.Reset();
  return fd;
}

ScopedFd TryConnect(const std::string& address) { return TryOpen(address, connect); }

Result<Peer> PeerOf(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return SystemError("cannot tell who is connected");
  }
  size = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Fails, and gives the size.
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  return Peer{peer.pid, {peer.uid, peer.gid, std::move(groups)}};
}

std::vector<std::string> ListeningAbstractSockets(std::string_view prefix) {
  constexpr std::string_view kListening = "00010000";
  std::vector<std::string> addresses;
  std::istringstream table(TryReadFile("/proc/net/unix").value_or(""));
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string flags;
    std::string address;
    fields >> skipped >> skipped >> skipped >> flags >> skipped >> skipped >> skipped >> address;
    if (flags == kListening && address.starts_with(prefix)) addresses.push_back(address);
  }
  return addresses;
}

std::string AddressOf(int listener) {
  sockaddr_un own{};
  socklen_t size = sizeof own;
  if (getsockname(listener, reinterpret_cast<sockaddr*>(&own), &size) != 0) return "";
  const bool abstract = own.sun_path[0] == '\0';
  const char* name = own.sun_path + (abstract ? 1 : 0);
  return (abstract ? "@" : "") + std::string(name, strnlen(name, sizeof own.sun_path - 1));
}

uint64_t InodeOfSocket(int fd) {
  int type = 0;
  socklen_t size = sizeof type;
  struct stat status {};
  const bool is_socket = getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
  return is_socket && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

ssize_t TrySend(int socket, std::array<std::string_view, 2> parts, int attached) {
  Envelope envelope(const_cast<char*>(parts[0].data()), parts[0].size());
  envelope.data[1] = {const_cast<char*>(parts[1].data()), parts[1].size()};
  if (attached >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &attached, sizeof attached);
  } else {
    envelope.header.msg_controllen = 0;
  }
  return sendmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t TryReceive(int socket, std::span<char> buffer, ScopedFd& attached) {
  Envelope envelope(buffer.data(), buffer.size());
  const ssize_t got = recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = got > 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    attached.Reset(fd);
  }
  return got;
}

}  // namespace uctrace::os
