// Runs an MPI program under `uctrace-ctl run`, and reads what `diagnose` says of it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/mpi.h"

namespace uctrace::test {

struct ReportedEvidence {
  int rank = -1;
  std::string call;
  std::string site;
  std::string detail;
  std::string note;
};

struct ReportedFinding {
  std::string kind;
  std::vector<int> ranks;
  std::string summary;
  std::vector<ReportedEvidence> evidence;

  bool Cites(int rank, std::string_view site) const;
};

struct Report {
  std::string verdict;
  std::vector<ReportedFinding> findings;
  std::string text;  // What `diagnose` prints for people.

  const ReportedFinding* Find(std::string_view kind) const;  // Null if there is none.
};

std::ostream& operator<<(std::ostream& stream, const Report& report);

// Throws unless `diagnose` answers.
Report DiagnoseWork(const std::filesystem::path& work);

// "waits.c:17", for the one line of tests/diagnose/programs/FILE that ends in "// MARK".
std::string SiteOf(std::string_view file, std::string_view mark);

struct Scenario {
  std::string program;  // Built by uctrace_mpi_program.
  Argv arguments;
  int ranks = 2;
  CommandOptions options;
  std::string stall_timeout = "1";  // Empty for the default.
};

Argv RecordedScenario(const std::filesystem::path& work, const Mpi& mpi, const Scenario& scenario);

class ScenarioTest : public MpiTest {
 protected:
  Argv CommandOf(const Scenario& scenario) const;

  // For a job that ends by itself, well or badly.
  Report RunToEnd(const Scenario& scenario) const;
};

}  // namespace uctrace::test
