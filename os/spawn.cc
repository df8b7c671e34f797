#include "os/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "os/system_calls.h"

namespace uctrace::os {
namespace {

std::vector<std::string> SmallEnvironment() {
  std::vector<std::string> kept;
  for (const char* name : {"TZ", "HOME", "PATH", "SLURM_CONF", "LD_LIBRARY_PATH", "UCTRACE_CONFIG",
                           "ASAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) kept.push_back(std::string(name) + "=" + value);
  }
  return kept;
}

// A copy that setting up the program's first descriptors cannot overwrite.
ScopedFd OutOfTheWay(int fd) { return ScopedFd(fcntl(fd, F_DUPFD_CLOEXEC, kPassedFd + 1)); }

// Between clone and exec, a child runs in its parent's memory, as posix_spawn's does. That function
// cannot close all other descriptors before glibc 2.34.
struct Launch {
  const char* executable;
  char* const* arguments;
  char* const* variables;
  int errors;
  int passed;
  sigset_t mask{};
  int failure = 0;
};

int RunChild(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  close(STDIN_FILENO);  // So /dev/null gets this number.
  if (setsid() >= 0 && open("/dev/null", O_RDWR) == STDIN_FILENO &&
      dup2(STDIN_FILENO, STDOUT_FILENO) >= 0 &&
      dup2(std::max(launch.errors, STDIN_FILENO), STDERR_FILENO) >= 0 &&
      dup2(launch.passed, kPassedFd) >= 0 && TryCloseFrom(kPassedFd + 1)) {
    sigprocmask(SIG_SETMASK, &launch.mask, nullptr);
    execve(launch.executable, launch.arguments, launch.variables);
  }
  launch.failure = errno;
  _exit(127);
}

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
  const std::vector<std::string> environment =
      program.variables.empty() ? SmallEnvironment() : program.variables;
  const std::vector<char*> arguments = PointersTo(program.arguments);
  const std::vector<char*> variables = PointersTo(environment);
  Launch launch{program.executable.c_str(), arguments.data(), variables.data(), errors.get(),
                passed.get()};
  std::vector<std::max_align_t> stack((64 << 10) / sizeof(std::max_align_t));
  sigset_t all;
  sigfillset(&all);
  sigset_t own;
  pthread_sigmask(SIG_SETMASK, &all, &own);  // No handler of ours may run in the child.
  if (!program.unblocks_signals) launch.mask = own;
  const pid_t child =
      clone(RunChild, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  const int error = child < 0 ? errno : launch.failure;
  if (child > 0 && error != 0) waitpid(child, nullptr, 0);
  pthread_sigmask(SIG_SETMASK, &own, nullptr);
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
