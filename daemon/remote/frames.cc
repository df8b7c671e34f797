#include "daemon/remote/frames.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstdint>

#include "os/unix_socket.h"

namespace uctrace::daemon {
namespace {

constexpr int kPauseMs = 200;

bool Await(int socket, short event, const GiveUp& give_up) {
  pollfd wanted{socket, event, 0};
  while (poll(&wanted, 1, kPauseMs) <= 0) {
    if (give_up()) return false;
  }
  return true;
}

bool Fill(int socket, std::span<char> room, os::ScopedFd* attached, const GiveUp& give_up) {
  while (!room.empty()) {
    const ssize_t got = attached != nullptr ? os::TryReceive(socket, room, *attached)
                                            : recv(socket, room.data(), room.size(), MSG_DONTWAIT);
    if (got > 0) {
      room = room.subspan(got);
    } else if (got == 0 || errno != EAGAIN || !Await(socket, POLLIN, give_up)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool SendFrame(int socket, std::string_view bytes, int attached, const GiveUp& give_up) {
  const uint64_t length = bytes.size();
  if (!Await(socket, POLLOUT, give_up) ||
      !os::TrySend(socket, {reinterpret_cast<const char*>(&length), sizeof length}, attached)) {
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno != EAGAIN || !Await(socket, POLLOUT, give_up)) {
      return false;
    }
  }
  return true;
}

bool ReceiveFrame(int socket, std::string& bytes, size_t most, os::ScopedFd* attached,
                  const GiveUp& give_up) {
  uint64_t length = 0;
  if (!Fill(socket, {reinterpret_cast<char*>(&length), sizeof length}, attached, give_up) ||
      length > most) {
    return false;
  }
  bytes.resize(length);
  return Fill(socket, bytes, nullptr, give_up);
}

}  // namespace uctrace::daemon
