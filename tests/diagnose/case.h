// The cases of a program that includes programs/cases.h, and what `diagnose` must say of each.
#pragma once

#include <csignal>
#include <string>
#include <tuple>
#include <vector>

#include "tests/diagnose/scenario.h"

namespace uctrace::test {

inline constexpr int kRanks = 3;

struct Case {
  std::string program;
  std::string name;
  std::string kind;
  std::vector<int> culprits;
  std::string phrase;  // Of the text for people.
};

void PrintTo(const Case& one, std::ostream* stream);

// With a short stall timeout.
Scenario ScenarioOf(const std::string& program, const std::string& name, const char* variant);

// Empty if the report has the finding, with its culprits, its phrase and all marked lines.
std::string WhatIsAmiss(const Report& report, const Case& one);
void ExpectFinding(const Report& report, const Case& one, const std::string& verdict);

// On a crowded machine a job also stalls on the way to its hang, so this asks until it is there.
void AwaitLiveVerdict(const std::filesystem::path& work, const Case& one);

// As a scheduler does at the time limit.
Report KillAll(const std::filesystem::path& work, BackgroundCommand& job, int signal = SIGKILL);

class CaseTest : public IsolatedTest, public testing::WithParamInterface<std::tuple<Mpi, Case>> {
 public:
  static std::string Name(const testing::TestParamInfo<ParamType>& info) {
    return std::get<Case>(info.param).name + "_" + std::get<Mpi>(info.param).name;
  }

 protected:
  static const Case& one() { return std::get<Case>(GetParam()); }

  Argv Command(const char* stall_timeout = "1") const {
    Scenario scenario = ScenarioOf(one().program, one().name, "faulty");
    scenario.stall_timeout = stall_timeout;
    return RecordedScenario(work(), std::get<Mpi>(GetParam()), scenario);
  }
};

}  // namespace uctrace::test
