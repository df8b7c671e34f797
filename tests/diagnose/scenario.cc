#include "tests/diagnose/scenario.h"

#include <algorithm>
#include <fstream>

#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

std::string TextOf(const nlohmann::json& value) { return value.is_null() ? "" : value; }

ReportedFinding FindingOf(const nlohmann::json& json) {
  ReportedFinding finding{json.at("kind"), json.at("ranks"), json.at("summary")};
  for (const nlohmann::json& row : json.at("evidence")) {
    finding.evidence.push_back({row.at("rank").is_null() ? -1 : row.at("rank").get<int>(),
                                TextOf(row.at("call")), TextOf(row.at("site")),
                                TextOf(row.at("detail")), TextOf(row.at("note"))});
  }
  return finding;
}

}  // namespace

bool ReportedFinding::Cites(int rank, std::string_view site) const {
  return std::ranges::any_of(
      evidence, [&](const ReportedEvidence& row) { return row.rank == rank && row.site == site; });
}

const ReportedFinding* Report::Find(std::string_view kind) const {
  const auto found = std::ranges::find(findings, kind, &ReportedFinding::kind);
  return found == findings.end() ? nullptr : &*found;
}

std::ostream& operator<<(std::ostream& stream, const Report& report) {
  return stream << '\n' << report.text;
}

Report DiagnoseWork(const std::filesystem::path& work) {
  const nlohmann::json json = Ask({"diagnose", work});
  Report report{.verdict = json.at("verdict"), .text = Ctl({"diagnose", work}).out};
  for (const nlohmann::json& finding : json.at("findings")) {
    report.findings.push_back(FindingOf(finding));
  }
  return report;
}

std::string SiteOf(std::string_view file, std::string_view mark) {
  std::ifstream source(std::filesystem::path(UCTRACE_PROGRAMS_DIR) / file);
  const std::string ending = "// " + std::string(mark);
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    if (line.ends_with(ending)) return std::string(file) + ":" + std::to_string(number);
  }
  throw std::runtime_error("no line of " + std::string(file) + " ends in " + ending);
}

Argv RecordedScenario(const std::filesystem::path& work, const Mpi& mpi, const Scenario& scenario) {
  return RecordedJob(
      work, mpi, Placement::kAround, scenario.ranks,
      Concat({{mpi.Program(scenario.program)}, scenario.arguments}),
      scenario.stall_timeout.empty() ? Argv{} : Argv{"--stall-timeout", scenario.stall_timeout});
}

Argv ScenarioTest::CommandOf(const Scenario& scenario) const {
  return RecordedScenario(work(), mpi(), scenario);
}

Report ScenarioTest::RunToEnd(const Scenario& scenario) const {
  RunCommand(CommandOf(scenario), scenario.options);
  return DiagnoseWork(work());
}

}  // namespace uctrace::test
