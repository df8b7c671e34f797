#include "jobs/scoped_directory.h"

#include <fcntl.h>

#include <cstdlib>

#include "config/variables.h"
#include "os/spawn.h"

namespace uctrace::jobs {

namespace fs = std::filesystem;

ScopedDirectory::~ScopedDirectory() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
  lifeline_.Reset();
  if (sweeper_ != 0) os::Reap(sweeper_, os::Clock::now());
}

Status ScopedDirectory::Create() {
  const std::string_view variable = config::OwnVariable("TMPDIR");
  const fs::path parent = fs::absolute(variable.empty() ? "/tmp" : variable);
  std::string name = parent / "uctrace-copies.XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    return os::SystemError("cannot make a directory in " + parent.native() + " (TMPDIR)");
  }
  path_ = name;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return os::SystemError("cannot make a pipe");
  const os::ScopedFd watched(ends[0]);
  lifeline_.Reset(ends[1]);
  const Result<pid_t> sweeper = os::Spawn(
      {"/bin/sh", {"sh", "-c", R"(read -r _ <&3; exec rm -rf -- "$0")", name}, watched.get()});
  if (sweeper) sweeper_ = *sweeper;
  return Ok{};
}

}  // namespace uctrace::jobs
