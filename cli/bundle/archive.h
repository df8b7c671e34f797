// A compressed tar file that appears whole or not at all.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "model/result.h"
#include "os/output_file.h"

struct archive;

namespace uctrace::cli::bundle {

// Entries have no owner, and are closed to others. The first failure sticks, and Finish gives it.
class Archive {
 public:
  // The name's ending chooses the compression. Entries lie below the folder `top`.
  Archive(std::filesystem::path file, std::string top);

  void AddFolder(const std::filesystem::path& name);
  // The regular file `fd`, in pieces, up to `most` bytes.
  void AddFile(const std::filesystem::path& name, int fd, uint64_t most = UINT64_MAX);
  void Fail(Error error);
  bool failed() const { return error_.has_value(); }

  // Gives the file its name, with mode 0600, and returns its size.
  Result<uint64_t> Finish();

 private:
  void Open();
  void AddHeader(const std::filesystem::path& name, mode_t mode, off_t size, time_t time);
  void Check(bool done);

  const std::filesystem::path file_;
  const std::filesystem::path top_;
  std::optional<os::OutputFile> output_;
  std::unique_ptr<archive, int (*)(archive*)> writer_;
  std::optional<Error> error_;
};

}  // namespace uctrace::cli::bundle
