#include "config/variables.h"

#include <charconv>
#include <cstdlib>

#include "model/bounds.h"
#include "model/facts.h"
#include "model/text.h"
#include "recorder/units.h"

namespace uctrace::config {
namespace {

constexpr uint32_t kLeastRecords = 10;
constexpr uint32_t kMostRecords = 1000;
constexpr uint64_t kLongestDeviceFlush = 180'000'000'000;

template <typename Lookup>
DumpSettings Read(DumpSettings settings, const Lookup& lookup) {
  settings.warnings.clear();
  const auto take = [&](const char* name, const auto& parse, auto& target) {
    const std::string_view text = lookup(name);
    if (text.empty()) return;
    if (const auto value = parse(text)) {
      target = *value;
    } else {
      std::string& warning = settings.warnings.emplace_back(name);
      warning += "=" + value.error().message + "; the default was used";
    }
  };
  take(kStallTimeoutVariable, ParseStallTimeout, settings.stall_timeout);
  take(kRecordNumVariable, ParseRecordNum, settings.record_num);
  take(kExitDumpsVariable, ParseOnOrOff, settings.exit_dumps);
  take(kDeviceFlushTimeoutVariable, ParseDeviceFlushTimeout, settings.device_flush_timeout);
  take(kFullHistoryVariable, ParseOnOrOff, settings.full_history);
  take(kCancelDeadlockVariable, ParseOnOrOff, settings.cancel_deadlock);
  return settings;
}

}  // namespace

Error IsNot(std::string_view text, std::string_view expected) {
  return Error{"'" + model::Printable(text.substr(0, 64)) + "' is not " + std::string(expected)};
}

Result<uint32_t> ParseRecordNum(std::string_view text) {
  uint32_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (stop != text.data() + text.size() || count < kLeastRecords || count > kMostRecords) {
    return IsNot(text, "a number from 10 to 1000");
  }
  return count;
}

Result<bool> ParseOnOrOff(std::string_view text) {
  const std::optional<bool> on = recorder::ParseSwitch(text);
  if (!on) return IsNot(text, "true or false");
  return *on;
}

Result<model::DurationNs> ParseStallTimeout(std::string_view text) {
  const std::optional<uint64_t> duration = recorder::ParseDuration(text);
  if (!duration) return IsNot(text, "a duration such as 300, 0.5, 90s or 5m");
  return BoundedNs(*duration);
}

Result<model::DurationNs> ParseDeviceFlushTimeout(std::string_view text) {
  const bool bare = text.find_first_not_of("0123456789. ") == std::string_view::npos;
  const std::optional<uint64_t> duration =
      recorder::ParseDuration(std::string(text) + (bare ? "ms" : ""));
  if (!duration || *duration > kLongestDeviceFlush) {
    return IsNot(text, "a number of milliseconds from 0 to 180000");
  }
  return BoundedNs(*duration);
}

DumpSettings OwnSettings(DumpSettings defaults) { return Read(std::move(defaults), OwnVariable); }

Result<std::filesystem::path> OwnWorkPath() {
  const std::string_view path = OwnVariable(kWorkPathVariable);
  if (!path.empty()) return std::filesystem::path(path);
  const std::string_view home = OwnVariable("HOME");
  if (!home.empty()) return std::filesystem::path(home) / "uctrace";
  return Error{"there is no work path: neither UCTRACE_WORK_PATH nor HOME is set"};
}

DumpSettings SettingsOf(const model::Process& process, DumpSettings defaults) {
  return Read(std::move(defaults), [&](const char* name) { return VariableOf(process, name); });
}

std::optional<std::filesystem::path> WorkPathOf(const model::Process& process) {
  const std::filesystem::path named = VariableOf(process, kWorkPathVariable);
  std::filesystem::path path = process.Fact(fact::kCwd) / named;
  if (named.empty() || path.is_relative()) return std::nullopt;
  return path;
}

std::string_view VariableOf(const model::Process& process, std::string_view name) {
  return process.Fact(fact::kEnvironmentPrefix + std::string(name));
}

std::string_view OwnVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int32_t CoresOf(const model::Process& process) {
  const std::string cores(VariableOf(process, "SLURM_CPUS_PER_TASK"));
  return static_cast<int32_t>(std::clamp(std::strtol(cores.c_str(), nullptr, 10), 1L, 4096L));
}

}  // namespace uctrace::config
