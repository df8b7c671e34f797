#include "tests/support/command.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "tests/support/check.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

// Unlike a pipe, it never blocks its writer, so nobody has to drain it.
int NewStream() {
  const int fd = Check(memfd_create("stream", MFD_CLOEXEC), "memfd_create");
  Check(fcntl(fd, F_SETFL, O_APPEND), "fcntl");
  return fd;
}

std::string PathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

std::vector<std::string> Environment(const CommandOptions& options) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string variable = *entry;
    const std::string name = variable.substr(0, variable.find('='));
    if (!options.env.contains(name)) variables.push_back(variable);
  }
  for (const auto& [name, value] : options.env) {
    if (value) variables.push_back(name + "=" + *value);
  }
  return variables;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns only if it fails.
void Become(char* const* argv, char* const* variables, const char* directory,
            const std::array<int, 3>& streams) {
  setpgid(0, 0);
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  syscall(SYS_close_range, 3, ~0U, 0);
  // Whoever started the tests may have blocked or ignored signals, as a shell does for `&`.
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  if (*directory == 0 || chdir(directory) == 0) execvpe(argv[0], argv, variables);
}

pid_t Spawn(Argv argv, const CommandOptions& options, int out, int err) {
  const int in = NewStream();
  WriteFile(PathOf(in), options.input);

  std::vector<std::string> environment = Environment(options);
  const std::vector<char*> arguments = Pointers(argv);
  const std::vector<char*> variables = Pointers(environment);

  // The posix_spawn of glibc 2.28 can neither change the directory nor close all descriptors.
  // NOLINTBEGIN(clang-analyzer-*,bugprone-unsafe-functions,cert-*)
  volatile int error = 0;
  const pid_t pid = vfork();
  if (pid == 0) {
    Become(arguments.data(), variables.data(), options.directory.c_str(), {in, out, err});
    error = errno;
    _exit(127);
  }
  // NOLINTEND(clang-analyzer-*,bugprone-unsafe-functions,cert-*)
  if (pid < 0) error = errno;
  if (pid > 0 && error != 0) waitpid(pid, nullptr, 0);
  close(in);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + argv[0]);
  return pid;
}

}  // namespace

bool WaitUntil(const std::function<bool()>& condition, std::chrono::milliseconds deadline) {
  const auto end = std::chrono::steady_clock::now() + deadline;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

Argv Concat(std::initializer_list<Argv> parts) {
  Argv whole;
  for (const Argv& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  if (outcome.signal != 0) {
    stream << "ended by signal " << outcome.signal;
  } else {
    stream << "exit code " << outcome.exit_code;
  }
  return stream << "\n-- stdout:\n" << outcome.out << "\n-- stderr:\n" << outcome.err;
}

BackgroundCommand::BackgroundCommand(const Argv& argv, const CommandOptions& options)
    : deadline_(options.deadline), out_(NewStream()), err_(NewStream()) {
  for (const std::string& word : argv) name_ += word + " ";
  pid_ = Spawn(argv, options, out_, err_);
}

BackgroundCommand::~BackgroundCommand() {
  if (Running()) {
    kill(-pid_, SIGKILL);
    kill(pid_, SIGKILL);  // It may have left its group.
    waitpid(pid_, nullptr, 0);
  }
  close(out_);
  close(err_);
}

bool BackgroundCommand::Running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return !status_;
}

void BackgroundCommand::Signal(int signal) {
  if (Running()) Check(kill(pid_, signal), "kill");
}

std::string BackgroundCommand::out() const { return ReadFile(PathOf(out_)); }
std::string BackgroundCommand::err() const { return ReadFile(PathOf(err_)); }

Outcome BackgroundCommand::Wait() {
  if (!WaitUntil([this] { return !Running(); }, deadline_)) {
    throw std::runtime_error(name_ + "did not end in time\n" + out() + err());
  }
  const int status = status_.value_or(0);
  return {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
          .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
          .out = out(),
          .err = err()};
}

Outcome RunCommand(const Argv& argv, const CommandOptions& options) {
  return BackgroundCommand(argv, options).Wait();
}

}  // namespace uctrace::test
