#include "os/hook.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "model/text.h"
#include "os/spawn.h"

namespace uctrace::os {

Status RunHook(const std::string& command, std::string_view input,
               std::vector<std::string> variables, const std::function<bool()>& cancelled) {
  const ScopedFd file(memfd_create("input", MFD_CLOEXEC));
  if (!file || pwrite(file.get(), input.data(), input.size(), 0) != std::ssize(input)) {
    return SystemError("cannot be given its input");
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    // With that one, a hook could speak to systemd for the daemon.
    if (!std::string_view(*entry).starts_with("NOTIFY_SOCKET="))
      variables.emplace(variables.begin(), *entry);
  }
  const Result<pid_t> hook =
      Spawn({.executable = "/bin/sh",
             .arguments = {"sh", "-c", R"(exec /bin/sh -c "$0" <&3 3<&- >&2)", command},
             .passed = file.get(),
             .errors = STDERR_FILENO,
             .variables = std::move(variables),
             .unblocks_signals = true});
  if (!hook) return hook.error();
  const Clock::time_point deadline = Clock::now() + kLongestHook;
  int status = 0;
  while (waitpid(*hook, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline || (cancelled && cancelled())) {
      kill(-*hook, SIGKILL);
      Reap(*hook, Clock::now());
      return Error{"was killed, as it had not ended in time", ErrorCode::kTimeout};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (WIFSIGNALED(status)) return Error{"was killed by " + model::SignalName(WTERMSIG(status))};
  if (status != 0) return Error{"exited with code " + std::to_string(WEXITSTATUS(status))};
  return Ok{};
}

}  // namespace uctrace::os
