// File descriptors: owning, waiting, and the errors of system calls.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "model/result.h"

namespace uctrace::os {

using Clock = std::chrono::steady_clock;

class ScopedFd {
 public:
  ScopedFd() = default;
  explicit ScopedFd(int fd) : fd_(fd) {}
  ScopedFd(ScopedFd&& other) noexcept : fd_(other.Release()) {}
  ScopedFd& operator=(ScopedFd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~ScopedFd() { Reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1) {
    const int saved = errno;
    if (fd_ >= 0) close(fd_);
    fd_ = fd;
    errno = saved;
  }

 private:
  int fd_ = -1;
};

Error ErrorOf(int error);  // Of an errno.

// "what: No such file or directory".
Error SystemError(std::string_view what, int error = errno);

// What could be read up to the end of the input, or up to the deadline.
std::string ReadAll(int fd, Clock::time_point deadline = Clock::time_point::max());

std::optional<std::string> TryReadFile(const std::string& path);

// Two connected Unix sockets of this type, closed on exec. On failure errno says why.
bool TrySocketPair(int type, ScopedFd& one, ScopedFd& other);

// Puts /dev/null in place of a closed standard stream, so that no file of ours gets its number and
// our messages. A program that we execute finds it closed.
void OccupyStandardStreams();

// To the hard limit.
void RaiseDescriptorLimit();

// The same file with access and locks of its own, even if it has no name any more.
ScopedFd Reopen(int fd, int access);

}  // namespace uctrace::os
