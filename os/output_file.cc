#include "os/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>

namespace uctrace::os {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;

bool IsStandardOutput(const std::string& name) { return name == "-" || name == "/dev/stdout"; }

// The last link may lead to a file that does not exist yet.
fs::path FollowLinks(fs::path path) {
  std::error_code error;
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path next = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

int WriteFully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      // Launchers leave the terminals and pipes that they share non-blocking.
      pollfd writable = {.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

bool OutputFile::IsStream(const std::string& name) {
  // Whoever holds such a descriptor would not see a file that took its file's place.
  if (IsStandardOutput(name) || name == "/dev/stderr" || name.starts_with("/dev/fd/") ||
      name.starts_with("/proc/self/fd/")) {
    return true;
  }
  struct stat status {};
  return stat(name.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

Result<OutputFile> OutputFile::Open(const std::string& name, mode_t mode) {
  std::signal(SIGXFSZ, SIG_IGN);
  OutputFile file(name == "-" ? "the output" : name);
  if (IsStandardOutput(name)) {
    file.fd_.Reset(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
  OccupyStandardStreams();
  if (!IsStream(name)) {
    file.target_ = FollowLinks(name);
    if (!file.TryCreate(mode)) return SystemError("cannot write " + name);
  } else if (!IsStandardOutput(name)) {
    file.fd_.Reset(open(name.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
    if (!file.fd_) return SystemError("cannot write " + name);
  }
  return file;
}

bool OutputFile::TryCreate(mode_t mode) {
  struct stat earlier {};
  if (stat(target_.c_str(), &earlier) == 0) {
    errno = EISDIR;
    if (S_ISDIR(earlier.st_mode) || access(target_.c_str(), W_OK) != 0) return false;
    mode &= earlier.st_mode;
  } else if (errno != ENOENT || !target_.has_filename()) {
    return false;
  }
  // Without a name until it is whole, not even SIGKILL leaves a part of it behind.
  fd_.Reset(open((target_.parent_path() / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (fd_) return true;
  draft_ = std::make_unique<Draft>(target_);
  fd_.Reset(open(draft_->path().c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  return static_cast<bool>(fd_);
}

bool OutputFile::TryPublish() {
  if (fsync(fd_.get()) != 0) return false;
  if (!draft_) {
    // A link replaces nothing, so the final name comes from a rename.
    draft_ = std::make_unique<Draft>(target_);
    const std::string open = "/proc/self/fd/" + std::to_string(fd_.get());
    if (linkat(AT_FDCWD, open.c_str(), AT_FDCWD, draft_->path().c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
  }
  return rename(draft_->path().c_str(), target_.c_str()) == 0;
}

void OutputFile::Flush() {
  if (error_ == 0) error_ = WriteFully(fd_.get(), buffer_);
  size_ += buffer_.size();
  buffer_.clear();
}

Result<uint64_t> OutputFile::Finish() {
  Flush();
  if (error_ == 0 && !is_stream() && !TryPublish()) error_ = errno;
  draft_.reset();
  if (error_ != 0) return SystemError("cannot write " + name_, error_);
  return size_;
}

}  // namespace uctrace::os
