#include "jobs/slurm/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <sstream>

#include "os/spawn.h"

namespace uctrace::jobs {
namespace {

// A user's defaults for squeue and sacct would hide jobs or change the columns.
std::vector<std::string> PlainEnvironment() {
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("SQUEUE_") && !text.starts_with("SACCT_")) kept.emplace_back(text);
  }
  return kept;
}

std::string ContentOf(const os::ScopedFd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return os::ReadAll(file.get());
}

}  // namespace

bool IsOnPath(const std::string& program) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string file; std::getline(folders, file, ':');) {
    file.append(file.empty() ? "" : "/").append(program);
    if (access(file.c_str(), X_OK) == 0) return true;
  }
  return false;
}

Result<ToolOutput> RunTool(const std::vector<std::string>& words, std::chrono::seconds timeout) {
  const std::string& name = words.front();
  os::OccupyStandardStreams();
  const os::ScopedFd out(memfd_create("out", MFD_CLOEXEC));
  const os::ScopedFd err(memfd_create("err", MFD_CLOEXEC));
  if (!out || !err) return os::SystemError("cannot run " + name);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.get(), STDERR_FILENO);
  const std::vector<std::string> environment = PlainEnvironment();
  pid_t child = 0;
  const int error = posix_spawnp(&child, name.c_str(), &actions, nullptr,
                                 os::PointersTo(words).data(), os::PointersTo(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return os::SystemError("cannot run " + name, error);

  const os::Clock::time_point deadline = os::Clock::now() + timeout;
  if (os::Reap(child, deadline) == 0) return ToolOutput{ContentOf(out), ContentOf(err)};
  if (os::Clock::now() >= deadline) {
    return Error{name + " did not answer in " + std::to_string(timeout.count()) + " s"};
  }
  const std::vector<std::string> complaint = LinesOf(ContentOf(err));
  return Error{name + (complaint.empty() ? " failed" : " says '" + complaint.back() + "'")};
}

std::vector<std::string> LinesOf(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

}  // namespace uctrace::jobs
