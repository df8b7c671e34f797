#include "jobs/local/daemons.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <thread>

#include "config/variables.h"
#include "jobs/node_settings.h"
#include "model/text.h"
#include "os/host_name.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "recorder/registration.h"
#include "recorder/units.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

constexpr char kPrivatePrefix[] = "@uctrace/";
// Every rank of a node starts at once, perhaps from a slow shared file system.
constexpr std::chrono::seconds kStartTimeout{30};
constexpr std::chrono::milliseconds kRetryPause{20};
constexpr int kAttempts = 100;
constexpr int kMostStarts = 3;

std::string OwnPrefix() { return fmt::format("{}{}/", kPrivatePrefix, geteuid()); }

// A private daemon has no terminal, so it logs only on request.
os::ScopedFd OpenLog(const fs::path& work_path) {
  if (!recorder::ParseSwitch(config::OwnVariable("UCTRACE_LOG")).value_or(false)) return {};
  std::error_code ignored;
  fs::create_directories(work_path, ignored);
  const std::string host = os::HostName();
  const fs::path file = work_path / fmt::format("uctraced.{}.log", host);
  return os::ScopedFd(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
}

Status StartDaemon(const std::string& address, const fs::path& work_path, os::ScopedFd listener) {
  const Result<fs::path> program = FindOwnFile({"bin/uctraced", "sbin/uctraced"});
  if (!program) return program.error();
  const os::ScopedFd log = OpenLog(work_path);
  const Result<pid_t> child =
      os::Spawn({*program,
                 {*program, "--private", "--socket", address, "--work-path", work_path},
                 listener.get(),
                 log.get()});
  if (!child) return child.error();
  // It forks, and the parent ends at once.
  if (os::Reap(*child, os::Clock::now() + kStartTimeout) == 0) return Ok{};
  return Error{program->string() + " does not start"};
}

}  // namespace

Result<fs::path> FindOwnFile(const std::vector<std::string>& candidates) {
  std::error_code error;
  const fs::path prefix = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  if (error) return os::SystemError("cannot read /proc/self/exe", error.value());
  for (const std::string& candidate : candidates) {
    if (fs::exists(prefix / candidate, error)) return prefix / candidate;
  }
  return Error{(prefix / candidates.front()).string() + " is missing"};
}

std::string NodeDaemonAddress() {
  const std::string_view named = config::OwnVariable(config::kSocketVariable);
  if (!named.empty()) return std::string(named);
  return NodeSettings().socket.empty() ? abi::kDefaultSocket : NodeSettings().socket;
}

bool IsPrivateAddress(const std::string& address) { return address.starts_with(kPrivatePrefix); }

std::vector<std::string> DaemonAddresses() {
  std::vector<std::string> addresses =
      os::ListeningAbstractSockets(geteuid() == 0 ? kPrivatePrefix : OwnPrefix());
  if (const std::string node = NodeDaemonAddress(); std::ranges::count(addresses, node) == 0) {
    addresses.push_back(node);
  }
  return addresses;
}

std::string RandomName() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

Result<DaemonClient> JoinPrivateDaemon(const std::string& name, const fs::path& work_path,
                                       const model::RunBegin& run) {
  DaemonClient daemon(OwnPrefix() + name);
  for (int attempt = 1, starts = 0;; ++attempt) {
    // Binding the name is the election. The others connect, and wait in the winner's backlog.
    if (os::ScopedFd listener = os::TryListen(daemon.address())) {
      const Status started = StartDaemon(daemon.address(), work_path, std::move(listener));
      if (!started) return started.error();
      ++starts;
    }
    const auto begun = daemon.BeginRun(run, kStartTimeout);
    if (begun) return daemon;
    const ErrorCode code = begun.error().code;
    if (code == ErrorCode::kTimeout || attempt == kAttempts || starts == kMostStarts) {
      return begun.error();
    }
    // An absent one was just starting or leaving. Any other is not ours, and keeps its name.
    if (code != ErrorCode::kGone) daemon = DaemonClient(OwnPrefix() + RandomName());
    std::this_thread::sleep_for(kRetryPause);
  }
}

}  // namespace uctrace::jobs
