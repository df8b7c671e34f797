#include "os/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "os/unix_socket.h"

namespace uctrace::os {
namespace {

Error Gone() { return {"has ended", ErrorCode::kGone}; }

}  // namespace

Status Channel::Send(std::string_view message, const Deadline& deadline, int attached) const {
  const Header header{.size = static_cast<uint32_t>(message.size())};
  std::string_view lead(reinterpret_cast<const char*>(&header), sizeof header);
  while (!lead.empty() || !message.empty()) {
    const bool begun = lead.size() < sizeof header;
    const ssize_t sent = TrySend(fd(), {lead, message}, begun ? -1 : attached);
    if (sent >= 0) {
      const size_t of_lead = std::min<size_t>(sent, lead.size());
      lead.remove_prefix(of_lead);
      message.remove_prefix(sent - of_lead);
    } else if (errno != EAGAIN && errno != EINTR) {
      return Gone();
    } else if (Status ready = Await(fd(), POLLOUT, deadline); !ready) {
      if (begun) shutdown(fd(), SHUT_RDWR);
      return ready;
    }
  }
  return Ok{};
}

Status Channel::Fill(char* bytes, size_t size, size_t& filled, const Deadline& deadline,
                     ScopedFd* attached) const {
  while (filled < size) {
    const std::span room(bytes + filled, size - filled);
    const ssize_t got = attached != nullptr ? TryReceive(fd(), room, *attached)
                                            : recv(fd(), room.data(), room.size(), MSG_DONTWAIT);
    if (got > 0) {
      filled += got;
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
      return Gone();
    } else if (Status ready = Await(fd(), POLLIN, deadline); !ready) {
      return ready;
    }
  }
  return Ok{};
}

Result<std::string> Channel::Receive(size_t longest, const Deadline& deadline, ScopedFd* attached) {
  Status filled =
      Fill(reinterpret_cast<char*>(&header_), sizeof header_, header_filled_, deadline, attached);
  if (!filled) return filled.error();
  if (std::memcmp(header_.first, Header().first, sizeof header_.first) != 0) {
    return Error{"speaks another protocol"};
  }
  if (header_.size > longest) return Error{"sent a message that is too long"};
  body_.resize(header_.size);
  filled = Fill(body_.data(), body_.size(), body_filled_, deadline, nullptr);
  if (!filled) return filled.error();
  header_filled_ = body_filled_ = 0;
  return std::exchange(body_, {});
}

}  // namespace uctrace::os
