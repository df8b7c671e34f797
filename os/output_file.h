// Where a command's -o FILE goes: a file that appears whole or not at all, or else a stream.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "model/result.h"
#include "os/draft.h"
#include "os/fd.h"

namespace uctrace::os {

// Until Finish has succeeded, an earlier file of that name is untouched, and neither an error nor
// Ctrl-C leaves anything behind. "-" is the standard output. That, pipes and devices are written to
// as they are. A symbolic link stays one.
class OutputFile {
 public:
  // `mode` is that of a new file, less the umask. One that is replaced gives no wider access after.
  // From here on, `ulimit -f` is an error with a name instead of a signal.
  static Result<OutputFile> Open(const std::string& name, mode_t mode = 0666);

  static bool IsStream(const std::string& name);

  bool is_stream() const { return target_.empty(); }
  int fd() const { return fd_.get(); }  // For a library that does its own writing.

  // Buffered. The first failure sticks, and later bytes are dropped, so a long loop may stop.
  void Write(std::string_view bytes) {
    buffer_.append(bytes);
    if (buffer_.size() >= kFlushBytes) Flush();
  }
  bool failed() const { return error_ != 0; }

  // Gives the file its name, and returns how many bytes Write took.
  Result<uint64_t> Finish();

 private:
  static constexpr size_t kFlushBytes = size_t{256} << 10;

  explicit OutputFile(std::string name) : name_(std::move(name)) {}

  bool TryCreate(mode_t mode);
  bool TryPublish();
  void Flush();

  std::string name_;
  std::filesystem::path target_;
  std::unique_ptr<Draft> draft_;  // Null while the file has no name at all.
  ScopedFd fd_;
  std::string buffer_;
  uint64_t size_ = 0;
  int error_ = 0;
};

// Writes all of `bytes`, and returns 0 or the errno.
int WriteFully(int fd, std::string_view bytes);

}  // namespace uctrace::os
