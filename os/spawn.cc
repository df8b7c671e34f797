#include "os/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <thread>

namespace uctrace::os {
namespace {

std::vector<std::string> SmallEnvironment() {
  std::vector<std::string> kept;
  for (const char* name :
       {"TZ", "LD_LIBRARY_PATH", "UCTRACE_CONFIG", "ASAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) kept.push_back(std::string(name) + "=" + value);
  }
  return kept;
}

// A copy that setting up the program's first descriptors cannot overwrite.
ScopedFd OutOfTheWay(int fd) { return ScopedFd(fcntl(fd, F_DUPFD_CLOEXEC, kPassedFd + 1)); }

}  // namespace

std::vector<char*> PointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> Spawn(const Program& program) {
  const ScopedFd errors = OutOfTheWay(program.errors);
  const ScopedFd passed = OutOfTheWay(program.passed);
  if (!passed) return SystemError("cannot start " + program.executable);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  if (errors) posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, passed.get(), kPassedFd);
  posix_spawn_file_actions_addclosefrom_np(&actions, kPassedFd + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  const std::vector<std::string> environment =
      program.variables.empty() ? SmallEnvironment() : program.variables;
  pid_t child = 0;
  const int error =
      posix_spawn(&child, program.executable.c_str(), &actions, &attributes,
                  PointersTo(program.arguments).data(), PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot start " + program.executable, error);
  return child;
}

void UnblockSignals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

int Reap(pid_t child, Clock::time_point deadline) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) {
      kill(child, SIGKILL);
      // One that is stuck in a dead file system may never end.
      try {
        std::thread([child] { waitpid(child, nullptr, 0); }).detach();
      } catch (const std::system_error&) {
        waitpid(child, nullptr, WNOHANG);
      }
      return W_EXITCODE(0, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status;
}

}  // namespace uctrace::os
