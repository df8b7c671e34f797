// A temporary directory that goes with this process, however that ends: a shell waits to remove it.
#pragma once

#include <filesystem>

#include "model/result.h"
#include "os/fd.h"

namespace uctrace::jobs {

class ScopedDirectory {
 public:
  ScopedDirectory() = default;
  ScopedDirectory(const ScopedDirectory&) = delete;
  ScopedDirectory& operator=(const ScopedDirectory&) = delete;
  ~ScopedDirectory();

  Status Create();
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  os::ScopedFd lifeline_;
  pid_t sweeper_ = 0;
};

}  // namespace uctrace::jobs
