#include "os/draft.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/random.h>

#include <array>
#include <atomic>
#include <csignal>

#include "os/fd.h"
#include "os/system_calls.h"
#include "recorder/thread_id.h"

namespace uctrace::os {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

std::atomic<const char*> current_path = nullptr;
std::atomic<pid_t> writing_thread = 0;

// Safe in a signal handler. It follows no link.
void RemoveTree(int parent, const char* name) {
  if (unlinkat(parent, name, 0) == 0) return;
  const ScopedFd folder(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  ForEachName(folder.get(), [&](const char* entry) { RemoveTree(folder.get(), entry); });
  unlinkat(parent, name, AT_REMOVEDIR);
}

void RemoveAndDie(int signal) {
  // Only on the writer's own thread is it certain that no more files appear.
  if (recorder::ThreadId() != writing_thread &&
      syscall(SYS_tgkill, getpid(), writing_thread.load(), signal) == 0)
    return;
  if (const char* path = current_path) RemoveTree(AT_FDCWD, path);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

// A signal that is ignored, as under nohup, stays so.
void ReplaceHandlers(sighandler_t from, sighandler_t to) {
  for (const int signal : kSignals) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action.sa_handler = to;
    action.sa_flags = SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

std::string PassingName() {
  uint64_t random = 0;
  if (getrandom(&random, sizeof random, 0) < 0) random = Clock::now().time_since_epoch().count();
  return fmt::format(".uctrace-draft.{:016x}", random);
}

}  // namespace

Draft::Draft(const std::filesystem::path& target) : path_(target.parent_path() / PassingName()) {
  writing_thread = recorder::ThreadId();
  current_path = path_.c_str();
  ReplaceHandlers(SIG_DFL, RemoveAndDie);
}

Draft::~Draft() {
  RemoveTree(AT_FDCWD, path_.c_str());
  ReplaceHandlers(RemoveAndDie, SIG_DFL);
  current_path = nullptr;
}

}  // namespace uctrace::os
