#include "daemon/host/config.h"

#include "daemon/host/log.h"
#include "os/fd.h"
#include "os/replace_file.h"
#include "recorder/registration.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

// A watchdog or an upgrade may restart the service between a failed reload and its repair.
constexpr char kLastGoodFile[] = "/run/uctrace/last-good.toml";

Result<fs::path> ChooseWorkPath(const Flags& flags, const config::Settings& settings) {
  if (!flags.work_path.empty()) return fs::path(flags.work_path);
  if (config::OwnVariable(config::kWorkPathVariable).empty()) {
    if (settings.work_path) return *settings.work_path;
    // Root's daemon serves all users, and they cannot enter root's home.
    if (flags.is_service || (geteuid() == 0 && !flags.is_private))
      return fs::path(config::kServiceWorkPath);
  }
  return config::OwnWorkPath();
}

std::string ChooseSocket(const Flags& flags, const config::Settings& settings) {
  const std::string variable(config::OwnVariable(config::kSocketVariable));
  for (const std::string& socket : {flags.socket, variable, settings.socket}) {
    if (!socket.empty()) return socket;
  }
  return abi::kDefaultSocket;
}

}  // namespace

Result<Config> MakeConfig(const Flags& flags, config::Settings settings) {
  const Result<fs::path> work_path = ChooseWorkPath(flags, settings);
  if (!work_path) return work_path.error();
  std::error_code error;
  Config config{fs::absolute(*work_path, error), ChooseSocket(flags, settings), flags.is_private,
                std::move(settings)};
  if (error) return os::SystemError("cannot find the work path", error.value());
  config.settings.dumps = config::OwnSettings(config.settings.dumps);
  if (!config.settings.socket.empty() && config.settings.socket != config.socket &&
      flags.is_service) {
    config.settings.dumps.warnings.push_back(
        "commands will look for the daemon at " + config.settings.socket + ", but it listens at " +
        config.socket + ": change ListenStream of uctraced.socket");
  }
  config.is_service = flags.is_service;
  if (!flags.settings_file.empty()) config.settings_file = fs::absolute(flags.settings_file, error);
  using config::Remote;
  for (const auto part : {&Remote::listen, &Remote::tls_ca, &Remote::tls_cert, &Remote::tls_key}) {
    if (!(flags.remote.*part).empty()) config.settings.remote.*part = flags.remote.*part;
  }
  if (flags.is_private) config.settings.remote = {};
  if (flags.is_private) config.settings.limits = {{}, {}, {}};  // It has no others to protect.
  return config;
}

Result<std::unique_ptr<LiveConfig>> LiveConfig::Load(const Flags& flags) {
  const Result<config::Settings> wanted = config::Load(flags.settings_file);
  Result<config::Settings> settings = wanted;
  if (!wanted && flags.is_private) settings = config::Settings{};
  if (!wanted && flags.is_service) settings = config::Load(kLastGoodFile);
  if (!settings) return wanted.error();
  Result<Config> config = MakeConfig(flags, *settings);
  if (!config) return config.error();
  if (!wanted) {
    config->ages = flags.is_service;
    config->settings.dumps.warnings.push_back(
        wanted.error().message + "\n" +
        (flags.is_service ? "using the last good settings" : "using the defaults, without aging"));
  }
  return std::make_unique<LiveConfig>(flags, *config);
}

std::shared_ptr<const Config> LiveConfig::Get() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

Status LiveConfig::Reload() {
  const Result<config::Settings> settings = config::Load(flags_.settings_file);
  Result<Config> next = settings ? MakeConfig(flags_, *settings) : settings.error();
  if (!next) return next.error();
  const std::lock_guard lock(mutex_);
  if (std::exchange(next->socket, current_->socket) != current_->socket) {
    LogWarning("the socket changes only with a restart");
  }
  current_ = std::make_shared<Config>(std::move(*next));
  return Ok{};
}

Status LiveConfig::Share() const {
  const std::shared_ptr<const Config> config = Get();
  if (flags_.is_service) {
    if (Status kept = os::ReplaceFile(kLastGoodFile, config->settings.text, 0600); !kept) {
      return kept;
    }
  }
  const std::string file = config->BesideSocket(abi::kNodeSettingsSuffix);
  std::string lines;
  for (const auto& [name, value] : config->settings.agent_variables) {
    lines += name + "=" + value + "\n";
  }
  if (!lines.empty() && !file.empty()) return os::ReplaceFile(file, lines, 0644);
  unlink(file.c_str());
  return Ok{};
}

}  // namespace uctrace::daemon
