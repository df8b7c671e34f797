// What keeps a job inside Apptainer or Singularity from being recorded.
#include <filesystem>

#include "cli/doctor/checks.h"
#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "os/fd.h"
#include "os/unix_socket.h"

namespace uctrace::cli::doctor {
namespace {

// The element of LD_PRELOAD that names the agent; empty if none does.
std::string PreloadedAgent() {
  const std::string list(config::OwnVariable("LD_PRELOAD"));
  const size_t name = list.find("libuctrace.so");
  if (name == std::string::npos) return "";
  const size_t begin = list.find_last_of(": ", name) + 1;
  return list.substr(begin, list.find_first_of(": ", name) - begin);
}

// With --contain, /dev is a folder of the container's own tmpfs.
bool HasPrivateSharedMemory() {
  return os::TryReadFile("/proc/self/mountinfo").value_or("").find(" /dev /dev ") !=
         std::string::npos;
}

}  // namespace

Checks CheckContainer() {
  if (config::OwnVariable("APPTAINER_CONTAINER").empty() &&
      config::OwnVariable("SINGULARITY_CONTAINER").empty()) {
    return {};
  }
  Checks checks;
  const std::string agent = PreloadedAgent();
  std::error_code error;
  if (agent.empty()) {
    checks.push_back({"container", Health::kBroken,
                      "LD_PRELOAD does not name the agent in here, so nothing is recorded",
                      "Start the container under `uctrace-ctl run`, without --cleanenv or "
                      "--containall."});
  } else if (agent.starts_with('/') && !std::filesystem::exists(agent, error)) {
    checks.push_back({"container", Health::kBroken, agent + " is preloaded, but is not in here",
                      "Add this option: --bind " + agent});
  }
  const std::string address = jobs::NodeDaemonAddress();
  if (!agent.empty() && !os::TryConnect(address)) {
    const bool lost = HasPrivateSharedMemory();
    checks.push_back(
        {"container", lost ? Health::kBroken : Health::kWarning,
         "no daemon can be reached at " + address +
             (lost ? ", and none sees this /dev/shm" : ", so the order of deaths may be unknown"),
         address.starts_with('@')
             ? "Leave out --net."
             : "Add this option: --bind " + std::filesystem::path(address).parent_path().string()});
  }
  if (checks.empty()) checks.push_back({"container", Health::kOk, "it has the agent and a daemon"});
  return checks;
}

}  // namespace uctrace::cli::doctor
