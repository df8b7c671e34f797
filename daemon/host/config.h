// The settings in force: flags, then variables, then the settings file.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "config/settings.h"

namespace uctrace::daemon {

// Empty texts are flags that were not given.
struct Flags {
  std::string work_path;
  std::string socket;
  std::string settings_file;
  std::string log_file;
  config::Remote remote;    // Its address and files.
  bool is_private = false;  // Started by uctrace-ctl. It leaves with its last process.
  bool is_service = false;
  bool verbose = false;
};

struct Config {
  std::filesystem::path work_path;  // Absolute.
  std::string socket;
  bool is_private = false;
  config::Settings settings;
  // Nothing is aged by guessed limits, as they are while the settings file has faults.
  bool ages = true;
  bool is_service = false;
  std::string settings_file;  // If a flag names it.

  // For a user's processes that name no work path, or one that cannot be written.
  std::filesystem::path WorkPathOf(uint32_t uid) const {
    return uid == geteuid() ? work_path : config::UserFolder(work_path, uid);
  }

  // A file that lasts as long as the socket's folder; empty if there is no such folder.
  std::string BesideSocket(const char* suffix) const {
    return socket.starts_with('@') ? "" : socket + suffix;
  }
};

Result<Config> MakeConfig(const Flags& flags, config::Settings settings);

// Any thread may call it.
class LiveConfig {
 public:
  // A private daemon starts despite a faulty file, and a service does if it has had a good one.
  static Result<std::unique_ptr<LiveConfig>> Load(const Flags& flags);

  LiveConfig(Flags flags, Config first)
      : flags_(std::move(flags)), current_(std::make_shared<Config>(std::move(first))) {}

  std::shared_ptr<const Config> Get() const;

  // Changes nothing if it fails.
  Status Reload();

  // Leaves the settings where agents find them, and where the next start of the service does.
  Status Share() const;

 private:
  const Flags flags_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Config> current_;
};

}  // namespace uctrace::daemon
