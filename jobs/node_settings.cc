#include "jobs/node_settings.h"

#include <sys/stat.h>

#include "jobs/local/daemons.h"
#include "jobs/observer.h"
#include "os/unix_socket.h"
#include "recorder/job_identity.h"

namespace uctrace::jobs {

const config::Settings& NodeSettings() {
  static const config::Settings settings = [] {
    const Result<config::Settings> loaded = config::Load();
    if (loaded) return *loaded;
    const std::string& faults = loaded.error().message;
    if (recorder::IdentifyJob().rank <= 0) {
      Note(faults.substr(0, faults.find('\n')) + " (the file is ignored)");
    }
    return config::Settings{};
  }();
  return settings;
}

std::filesystem::path NodeWorkPath() {
  return NodeSettings().work_path.value_or(config::kServiceWorkPath);
}

std::filesystem::path OwnNodeWorkPath() {
  const std::filesystem::path all = NodeWorkPath();
  struct stat status {};
  const bool anothers = stat(all.c_str(), &status) == 0 && status.st_uid != geteuid();
  return anothers ? config::UserFolder(all, geteuid()) : all;
}

Result<std::filesystem::path> DefaultWorkPath() {
  if (!NodeSettings().work_path || !config::OwnVariable(config::kWorkPathVariable).empty()) {
    return config::OwnWorkPath();
  }
  const std::filesystem::path own = OwnNodeWorkPath();
  std::filesystem::path existing = own;
  while (access(existing.c_str(), F_OK) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  // The node's daemon makes each user's folder.
  const bool usable = access(existing.c_str(), W_OK) == 0 || os::TryConnect(NodeDaemonAddress());
  return usable ? own : config::OwnWorkPath();
}

}  // namespace uctrace::jobs
