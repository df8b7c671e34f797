// Files, with errors that name their cause. Callers add the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "model/result.h"

namespace uctrace::store {

Error SystemError(int error);

class File {
 public:
  // Only a regular file: a FIFO or a device in its place must not hang the reader.
  static Result<File> OpenToRead(const std::filesystem::path& path);
  static Result<File> OpenDirectory(const std::filesystem::path& path);
  // A new file, mode 0600, whose content is on its way to the disk.
  static Result<File> Create(const std::filesystem::path& path, std::string_view content);
  // A regular file, which is created if need be. A symbolic link is refused.
  static Result<File> OpenToAppend(const std::filesystem::path& path);

  File(File&& other) noexcept : fd_(std::exchange(other.fd_, -1)), size_(other.size_) {}
  File& operator=(File&&) = delete;
  ~File();

  uint64_t size() const { return size_; }
  Result<std::string> Read(uint64_t offset, uint64_t length) const;
  Status Append(std::string_view content);
  Status Truncate(uint64_t size);
  Status Sync() const;

  enum class Lock : uint8_t { kTaken, kHeldByAnother, kUnsupported };
  Lock TryLock() const;  // Until the file is closed.

 private:
  explicit File(int fd) : fd_(fd) {}
  static Result<File> Open(const std::filesystem::path& path, int flags);
  static Result<File> OpenRegular(const std::filesystem::path& path, int flags);

  int fd_;
  uint64_t size_ = 0;
};

// Like mkdir -p. Those that it makes get mode 0700.
Status MakeDirectories(const std::filesystem::path& path);

}  // namespace uctrace::store
