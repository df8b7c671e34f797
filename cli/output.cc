#include "cli/output.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

namespace uctrace::cli {

void Output::Flush() {
  std::string_view rest = buffer_;
  while (!rest.empty() && error_ == 0) {
    const ssize_t written = write(fd_, rest.data(), rest.size());
    if (written >= 0) {
      rest.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      // Launchers leave the terminals and pipes that they share non-blocking.
      pollfd writable = {.fd = fd_, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      error_ = errno;
    }
  }
  buffer_.clear();
}

}  // namespace uctrace::cli
