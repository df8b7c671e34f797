#include "tests/diagnose/case.h"

#include <sstream>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

// The ranks and sites of the lines that end in "// CASE: RANKS".
std::vector<std::pair<int, std::string>> MarkedSites(const Case& one) {
  const std::string file = one.program + (one.program == "exceptions" ? ".cpp" : ".c");
  const std::string mark = "// " + one.name + ": ";
  std::istringstream source(ReadFile(std::filesystem::path(UCTRACE_PROGRAMS_DIR) / file));
  std::vector<std::pair<int, std::string>> sites;
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    const size_t at = line.find(mark);
    std::istringstream ranks(at == std::string::npos ? "" : line.substr(at + mark.size()));
    for (int rank = 0; ranks >> rank;)
      sites.emplace_back(rank, file + ":" + std::to_string(number));
  }
  return sites;
}

// Also without uctrace, Open MPI 4's launcher sometimes deadlocks in PMIx_server_finalize after a
// rank has died in MPI_Finalize. Only the launcher is killed: `run` must still end by itself.
void KillLauncherIfStuck(BackgroundCommand& job) {
  if (WaitUntil([&] { return !job.Running(); }, std::chrono::seconds(10))) return;
  for (const pid_t launcher : ProcessesNamed("mpirun.openmpi")) kill(launcher, SIGKILL);
}

}  // namespace

void PrintTo(const Case& one, std::ostream* stream) { *stream << one.name; }

Scenario ScenarioOf(const std::string& program, const std::string& name, const char* variant) {
  return {.program = "verdict_" + program, .arguments = {name, variant}, .ranks = kRanks};
}

std::string WhatIsAmiss(const Report& report, const Case& one) {
  const ReportedFinding* finding = report.Find(one.kind);
  if (finding == nullptr) return "there is no " + one.kind;
  if (finding->ranks != one.culprits) return "other ranks are blamed";
  const auto sites = MarkedSites(one);
  for (const auto& [rank, site] : sites) {
    if (!finding->Cites(rank, site)) return site + " is not cited for rank " + std::to_string(rank);
  }
  if (report.text.find(one.phrase) == std::string::npos) return "it does not say: " + one.phrase;
  return sites.empty() ? "no line is marked" : "";
}

void ExpectFinding(const Report& report, const Case& one, const std::string& verdict) {
  EXPECT_EQ(report.verdict, verdict) << report;
  EXPECT_EQ(WhatIsAmiss(report, one), "") << report;
}

void AwaitLiveVerdict(const std::filesystem::path& work, const Case& one) {
  Report live;
  const bool given = WaitUntil([&] {
    if (EventDirectories(work, "schedule").size() < kRanks) return false;
    live = DiagnoseWork(work);
    return live.verdict == one.kind && WhatIsAmiss(live, one).empty();
  });
  EXPECT_TRUE(given) << WhatIsAmiss(live, one) << live;
}

Report KillAll(const std::filesystem::path& work, BackgroundCommand& job, int signal) {
  std::istringstream lines(job.out());
  int ranks = 0;
  for (std::string word; lines >> word;) {
    if (pid_t pid = 0; word == "pid" && lines >> pid) {
      kill(pid, signal);
      ++ranks;
    }
  }
  EXPECT_EQ(ranks, kRanks) << job.out();
  KillLauncherIfStuck(job);
  job.Wait();
  return DiagnoseWork(work);
}

}  // namespace uctrace::test
