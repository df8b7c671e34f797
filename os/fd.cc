#include "os/fd.h"
#include "os/deadline.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <system_error>

namespace uctrace::os {

Error ErrorOf(int error) {
  ErrorCode code = ErrorCode::kOther;
  if (error == ENOSPC || error == EDQUOT) code = ErrorCode::kNoSpace;
  if (error == ENOMEM) code = ErrorCode::kNoMemory;
  return {std::generic_category().message(error), code};
}

Error SystemError(std::string_view what, int error) { return Within(what, ErrorOf(error)); }

std::string ReadAll(int fd, Clock::time_point deadline) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (WaitReadable(fd, deadline)) {
    const ssize_t got = read(fd, buffer.data(), buffer.size());
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    text.append(buffer.data(), got);
  }
  return text;
}

std::optional<std::string> TryReadFile(const std::string& path) {
  const ScopedFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  return ReadAll(file.get());
}

bool TrySocketPair(int type, ScopedFd& one, ScopedFd& other) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  one.Reset(ends[0]);
  other.Reset(ends[1]);
  return true;
}

void OccupyStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

ScopedFd Reopen(int fd, int access) {
  const std::string path = "/proc/self/fd/" + std::to_string(fd);
  return ScopedFd(open(path.c_str(), access | O_CLOEXEC));
}

}  // namespace uctrace::os
