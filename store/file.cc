#include "store/file.h"
#include "os/fd.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace uctrace::store {

Error SystemError(int error) { return os::ErrorOf(error); }

Result<File> File::Open(const std::filesystem::path& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0600);
  if (fd < 0) return SystemError(errno);
  return File(fd);
}

Result<File> File::OpenRegular(const std::filesystem::path& path, int flags) {
  Result<File> file = Open(path, flags | O_NONBLOCK);
  if (!file) return file;
  struct stat status {};
  if (fstat(file->fd_, &status) != 0) return SystemError(errno);
  if (!S_ISREG(status.st_mode)) return Error{"not a regular file"};
  file->size_ = static_cast<uint64_t>(status.st_size);
  return file;
}

Result<File> File::OpenToRead(const std::filesystem::path& path) {
  return OpenRegular(path, O_RDONLY);
}

Result<File> File::OpenToAppend(const std::filesystem::path& path) {
  return OpenRegular(path, O_RDWR | O_CREAT | O_NOFOLLOW);
}

Result<File> File::OpenDirectory(const std::filesystem::path& path) {
  return Open(path, O_RDONLY | O_DIRECTORY);
}

Result<File> File::Create(const std::filesystem::path& path, std::string_view content) {
  Result<File> file = Open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return file;
  if (const Status written = file->Append(content); !written) return written.error();
  // Only a hint: it lets the files of a dump share one commit of the journal.
  sync_file_range(file->fd_, 0, 0, SYNC_FILE_RANGE_WRITE);
  return file;
}

File::~File() {
  if (fd_ >= 0) close(fd_);
}

Result<std::string> File::Read(uint64_t offset, uint64_t length) const {
  if (offset > size_ || length > size_ - offset) return Error{"truncated"};
  std::string bytes(length, '\0');
  for (uint64_t done = 0; done < length;) {
    const ssize_t got = pread(fd_, &bytes[done], length - done, static_cast<off_t>(offset + done));
    if (got == 0) return Error{"truncated while it was read"};
    if (got < 0 && errno != EINTR) return SystemError(errno);
    if (got > 0) done += got;
  }
  return bytes;
}

Status File::Append(std::string_view content) {
  while (!content.empty()) {
    const ssize_t length = pwrite(fd_, content.data(), content.size(), static_cast<off_t>(size_));
    if (length < 0 && errno != EINTR) return SystemError(errno);
    if (length <= 0) continue;
    content.remove_prefix(length);
    size_ += length;
  }
  return Ok{};
}

Status File::Truncate(uint64_t size) {
  if (ftruncate(fd_, static_cast<off_t>(size)) != 0) return SystemError(errno);
  size_ = size;
  return Ok{};
}

Status File::Sync() const {
  // Some network file systems cannot sync a directory, and have no need to.
  if (fsync(fd_) != 0 && errno != EINVAL && errno != ENOTSUP) return SystemError(errno);
  return Ok{};
}

File::Lock File::TryLock() const {
  if (flock(fd_, LOCK_EX | LOCK_NB) == 0) return Lock::kTaken;
  return errno == EWOULDBLOCK ? Lock::kHeldByAnother : Lock::kUnsupported;
}

Status MakeDirectories(const std::filesystem::path& path) {
  const auto make = [&] { return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST ? 0 : errno; };
  int error = make();
  if (error == ENOENT && path.has_relative_path() && path.has_parent_path()) {
    if (Status parent = MakeDirectories(path.parent_path()); !parent) return parent;
    error = make();
  }
  if (error != 0) return SystemError(error);
  return Ok{};
}

}  // namespace uctrace::store
