#include "cli/run/work_path_check.h"

#include <fcntl.h>

#include "os/spawn.h"
#include "store/store.h"

namespace uctrace::cli {
namespace {

constexpr std::chrono::seconds kPatience{5};

}  // namespace

Status CheckWorkPath(const std::filesystem::path& work_path) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Ok{};
  const os::ScopedFd reader(ends[0]);
  os::ScopedFd writer(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    // If it gets stuck, it must not keep the job's output open.
    dup2(writer.get(), STDOUT_FILENO);
    close(STDIN_FILENO);
    closefrom(STDERR_FILENO);
    const Status writable = store::CheckWritable(work_path);
    const std::string why = writable ? "" : writable.error().message;
    _exit(write(STDOUT_FILENO, why.data(), why.size()) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  if (child < 0) return Ok{};
  writer.Reset();
  const os::Clock::time_point deadline = os::Clock::now() + kPatience;
  const std::string why = os::ReadAll(reader.get(), deadline);
  os::Reap(child, deadline);
  if (!why.empty()) return Error{why};
  if (os::Clock::now() < deadline) return Ok{};
  return Error{"the work path " + work_path.string() + " does not answer"};
}

}  // namespace uctrace::cli
