// The settings file and the UCTRACE_* variables.
#include "config/settings.h"

#include <fmt/core.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <sstream>

#include "cli/doctor/checks.h"
#include "cli/run/environment.h"
#include "config/values.h"
#include "recorder/abi.h"

namespace uctrace::cli::doctor {
namespace {

constexpr char kDisable[] = "UCTRACE_DISABLE";

using Validator = std::function<Status(std::string_view)>;

template <typename Read>
Validator ValidFor(Read read) {
  return [read](std::string_view text) -> Status {
    const auto value = read(text);
    return value ? Status(Ok{}) : value.error();
  };
}

Validator ValidSize(const recorder::SizeSetting& size) {
  return ValidFor([&size](std::string_view text) { return config::ReadSize(text, size); });
}

Status ValidDepth(std::string_view text) {
  const Result<uint64_t> depth = config::ReadCount(text);
  if (depth && *depth <= abi::kMaxCallers) return Ok{};
  return config::IsNot(text, fmt::format("a number from 0 to {}", abi::kMaxCallers));
}

std::map<std::string, Validator> KnownVariables() {
  const Validator anything = [](std::string_view) { return Ok{}; };
  const Validator on_or_off = ValidFor(config::ParseOnOrOff);
  return {{config::kWorkPathVariable, anything},
          {config::kSocketVariable, anything},
          {config::kRunIdVariable, anything},
          {config::kFileVariable, anything},
          {config::kStallTimeoutVariable, ValidFor(config::ParseStallTimeout)},
          {config::kRecordNumVariable, ValidFor(config::ParseRecordNum)},
          {config::kDeviceFlushTimeoutVariable, ValidFor(config::ParseDeviceFlushTimeout)},
          {config::kExitDumpsVariable, on_or_off},
          {recorder::kBufferSize.variable, ValidSize(recorder::kBufferSize)},
          {recorder::kTableSize.variable, ValidSize(recorder::kTableSize)},
          {"UCTRACE_BACKTRACE", ValidDepth},
          {"UCTRACE_LOG", on_or_off},
          {kDisable, on_or_off}};
}

bool IsOn(std::string_view text) { return recorder::ParseSwitch(text).value_or(false); }

}  // namespace

Checks CheckSettingsFile() {
  const std::string_view named = config::OwnVariable(config::kFileVariable);
  const std::string file(named.empty() ? config::kFile : named);
  Result<config::Settings> settings = config::Load();
  if (!settings) {
    Checks faults;
    std::istringstream lines(settings.error().message);
    for (std::string line; std::getline(lines, line);) {
      faults.push_back({"settings", Health::kBroken, line,
                        "Mend " + file + ". Until then it is ignored, and no service starts."});
    }
    return faults;
  }
  if (IsOn(settings->agent_variables[kDisable]) && config::OwnVariable(kDisable).empty()) {
    return {{"settings", Health::kBroken, file + " switches recording off",
             "Remove `disable` from it, or set UCTRACE_DISABLE=0 for your jobs."}};
  }
  const bool exists = access(file.c_str(), F_OK) == 0;
  return {
      {"settings", Health::kOk, file + (exists ? " is valid" : " is absent: the defaults hold")}};
}

Checks CheckVariables() {
  const std::map<std::string, Validator> known = KnownVariables();
  const Environment environment;
  Checks faults;
  std::string names;
  for (const std::string& entry : environment.entries()) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::string_view value = config::OwnVariable(name.c_str());
    if (!name.starts_with("UCTRACE_") || value.empty()) continue;
    names += (names.empty() ? "" : ", ") + name;
    if (!known.contains(name)) {
      faults.push_back({"variables", Health::kWarning, name + " is no setting of uctrace",
                        "Check its spelling, or unset it."});
    } else if (const Status valid = known.at(name)(value); !valid) {
      faults.push_back({"variables", Health::kWarning, name + ": " + valid.error().message,
                        "Correct or unset it. Until then the default holds."});
    } else if (name == kDisable && IsOn(value)) {
      faults.push_back({"variables", Health::kBroken, entry + " switches recording off",
                        "Run: unset UCTRACE_DISABLE"});
    }
  }
  if (!faults.empty()) return faults;
  return {{"variables", Health::kOk, names.empty() ? "no UCTRACE_* is set" : "valid: " + names}};
}

}  // namespace uctrace::cli::doctor
