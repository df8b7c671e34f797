// The agent, the daemon's program and the node's service.
#include <fmt/core.h>
#include <sys/mman.h>

#include "cli/doctor/checks.h"
#include "cli/run/environment.h"
#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "os/deadline.h"
#include "os/spawn.h"

namespace uctrace::cli::doctor {
namespace {

constexpr char kReinstall[] = "Install uctrace again, with all its files below one prefix.";

// What the program prints for --version.
Result<std::string> VersionOf(const std::string& program) {
  const os::ScopedFd output(memfd_create("version", MFD_CLOEXEC));
  const Result<pid_t> child = os::Spawn(
      {"/bin/sh", {"sh", "-c", "exec \"$0\" --version >&2", program}, output.get(), output.get()});
  if (!child) return child.error();
  const int status = os::Reap(*child, os::Clock::now() + kTimeout);
  lseek(output.get(), 0, SEEK_SET);
  std::string text = os::ReadAll(output.get());
  text = text.substr(0, text.find('\n'));
  if (status == 0) return text;
  return Error{program + " does not start" + (text.empty() ? "" : ": " + text)};
}

}  // namespace

// Its version is known only once it has recorded something.
Check CheckAgent() {
  Environment environment;
  if (const Status found = environment.PreloadAgent(); !found) {
    return {"agent", Health::kBroken, found.error().message, kReinstall};
  }
  const std::vector<std::string>& entries = environment.entries();
  const auto preload = std::ranges::find_if(
      entries, [](const std::string& entry) { return entry.starts_with("LD_PRELOAD="); });
  return {"agent", Health::kOk, "jobs get " + *preload};
}

Check CheckDaemon() {
  const Result<std::filesystem::path> program =
      jobs::FindOwnFile({"bin/uctraced", "sbin/uctraced"});
  const Result<std::string> version = program ? VersionOf(*program) : program.error();
  if (!version) return {"daemon", Health::kBroken, version.error().message, kReinstall};
  if (*version == "uctraced " UCTRACE_VERSION) {
    return {"daemon", Health::kOk, program->string() + ", version " UCTRACE_VERSION};
  }
  return {
      "daemon", Health::kWarning,
      fmt::format("{} is '{}', but uctrace-ctl is " UCTRACE_VERSION, program->native(), *version),
      kReinstall};
}

Check CheckService(std::optional<Service>& answered) {
  jobs::DaemonClient daemon(jobs::NodeDaemonAddress());
  const std::string& address = daemon.address();
  const bool named = !config::OwnVariable(config::kSocketVariable).empty();
  const Result<model::DaemonInfo> info = daemon.GetInfo(kTimeout);
  if (!info && info.error().code == ErrorCode::kGone) {
    return {"service", Health::kWarning,
            "no daemon listens at " + address + ", so only jobs under `uctrace-ctl run` are dumped",
            named ? "Correct or unset UCTRACE_SOCKET, or start a daemon there."
                  : "To serve all jobs, run as root: systemctl enable --now uctraced"};
  }
  if (!info) {
    return {"service", Health::kBroken, info.error().message,
            "As root, read `journalctl -u uctraced`, then run: systemctl restart uctraced"};
  }
  answered = {address, info->work_path};
  const std::string who =
      fmt::format("pid {} answers at {}, version {}", info->pid, address, info->version);
  if (info->version == UCTRACE_VERSION) return {"service", Health::kOk, who};
  return {"service", Health::kWarning, who + ", but uctrace-ctl is " UCTRACE_VERSION,
          "If it was upgraded, run as root: systemctl restart uctraced"};
}

}  // namespace uctrace::cli::doctor
