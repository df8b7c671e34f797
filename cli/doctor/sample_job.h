// Records a job of one sample rank in a scratch directory, reads it back and removes all of it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/checks.h"
#include "model/process.h"

namespace uctrace::cli::doctor {

struct SampleJob {
  std::string kind;                    // kWithMpi or kWithUcx.
  std::vector<std::string> libraries;  // The first that loads is used.
  std::map<std::string, std::string> variables;
  std::optional<Service> service;  // Else a private daemon serves it.
  bool with_agent = true;
};

struct Sample {
  enum class Outcome : uint8_t { kRecorded, kNoScratch, kNoLibrary, kJobFailed, kNotRecorded };

  Outcome outcome = Outcome::kNotRecorded;
  std::string trouble;                 // Why it was not recorded.
  std::optional<model::Process> live;  // As it was dumped while it lived.
  std::optional<model::Process> ended;
};

// After SIGINT, SIGTERM or SIGHUP it cleans up, and then ends this process by that signal.
Sample Record(const SampleJob& job);

}  // namespace uctrace::cli::doctor
