#include "cli/live/node_settings.h"

#include "cli/command.h"
#include "recorder/job_identity.h"

namespace uctrace::cli {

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

}  // namespace uctrace::cli
