// Messages on a Unix stream socket. Helpers and the daemon's local clients speak through it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/deadline.h"

namespace uctrace::os {

// An error's message says what the other end did: "has ended", "did not answer in time".
class Channel {
 public:
  // Each message begins with it, which tells a client from an agent and from gRPC.
  static constexpr char kFirstByte = 'M';

  Channel() = default;
  explicit Channel(ScopedFd socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int fd() const { return socket_.get(); }

  // `attached` is a descriptor to pass along, or -1. If a message can be sent only in part, the
  // other end finds the channel closed.
  Status Send(std::string_view message, const Deadline& deadline = {}, int attached = -1) const;

  // After kTimeout, the next call goes on with the same message. A descriptor that comes along is
  // dropped unless there is a place for it.
  Result<std::string> Receive(size_t longest, const Deadline& deadline = {},
                              ScopedFd* attached = nullptr);

 private:
  struct Header {
    char first[4] = {kFirstByte, 'S', 'G', '1'};
    uint32_t size = 0;
  };

  Status Fill(char* bytes, size_t size, size_t& filled, const Deadline& deadline,
              ScopedFd* attached) const;

  ScopedFd socket_;
  Header header_;
  size_t header_filled_ = 0;
  std::string body_;
  size_t body_filled_ = 0;
};

}  // namespace uctrace::os
