// A real application's totals, held against an independent count.
#include <gmock/gmock.h>

#include <map>
#include <sstream>
#include <utility>

#include "tests/e2e/ending_job.h"
#include "tests/e2e/melt.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using nlohmann::json;

using Pair = std::pair<int, int>;
// Messages and bytes.
using Totals = std::map<Pair, std::pair<uint64_t, uint64_t>>;

class Lammps : public IsolatedTest, public testing::WithParamInterface<int> {
 protected:
  // Open MPI's monitoring wraps its own point-to-point layer, so this run is one without UCX.
  static Totals Monitored(int ranks) {
    const Outcome job = RunCommand(
        Concat({{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"},
                {"-np", std::to_string(ranks)},
                kLammps}),
        {.env = {{"OMPI_MCA_pml_monitoring_enable", "2"},  // Sets the collectives' messages apart.
                 {"OMPI_MCA_pml_monitoring_enable_output", "3"},
                 {"OMPI_MCA_pml_monitoring_filename", "monitored"}}});
    EXPECT_TRUE(job.ok()) << job;
    Totals totals;
    for (int rank = 0; rank < ranks; ++rank) {
      const std::string report = ReadFile("monitored." + std::to_string(rank) + ".prof");
      for (const std::string& line : LinesOf(report)) {
        std::istringstream words(line);
        std::string kind;
        std::string unit;
        Pair pair;
        uint64_t bytes = 0;
        uint64_t messages = 0;
        words >> kind >> pair.first >> pair.second >> bytes >> unit >> messages;
        if (kind == "E" && pair.first != pair.second) totals[pair] = {messages, bytes};
      }
    }
    return totals;
  }
};

TEST_P(Lammps, IsHealthyAndItsPairsEqualOpenMpisOwnMonitoring) {
  const int ranks = GetParam();
  WriteFile("melt.in", kMelt);
  const Totals expected = Monitored(ranks);
  ASSERT_GE(expected.size(), ranks);

  // The rings are tiny, so the totals cannot have come from them.
  const Outcome job = RunCommand(Recorded(work(), OpenMpi().Launch(ranks, kLammps)),
                                 {.env = {{"UCTRACE_BUFFER_SIZE", "4K"}}});
  ASSERT_TRUE(job.ok()) << job;
  const json stats = Ask({"stats", work()});
  Totals recorded;
  for (const json& row : stats.at("pairs")) {
    const Pair pair(row.at("src"), row.at("dst"));
    if (pair.first != pair.second) recorded[pair] = {row.at("messages"), row.at("bytes")};
  }
  EXPECT_EQ(recorded, expected);

  std::map<Pair, uint64_t> carried;
  for (const json& row : stats.at("transports")) {
    Pair pair(row.at("src"), row.at("dst"));
    if (row.at("op").get<std::string>().starts_with("get")) std::swap(pair.first, pair.second);
    carried[pair] += row.at("bytes").get<uint64_t>();
  }
  // Beside the messages, UCT carries their headers and the collectives.
  for (const auto& [pair, totals] : expected) {
    EXPECT_GE(carried[pair], totals.second);
    EXPECT_LE(carried[pair], totals.second + totals.second / 20 + 65536);
  }

  // Only what a small or busy machine makes true may be found.
  const json diagnosis = Ask({"diagnose", work()});
  EXPECT_EQ(diagnosis.at("verdict"), "healthy") << diagnosis;
  for (const json& finding : diagnosis.at("findings")) {
    EXPECT_THAT(finding.at("kind"), testing::AnyOf("shared-core", "late-rank", "slowdown"))
        << finding;
  }
}

class UnbalancedLammps : public IsolatedTest {};

TEST_F(UnbalancedLammps, NamesTheRankThatHasTheAtoms) {
  WriteFile("melt.in", R"(
processors 2 1 1
boundary f p p
lattice fcc 0.85
region box block 0 40 0 10 0 10
region part block 1 11 0 10 0 10
create_box 1 box
create_atoms 1 region part
mass 1 1.0
pair_style lj/cut 3.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
run 400
)");
  const Outcome job = RunCommand(Recorded(work(), OpenMpi().Launch(2, kLammps)));
  ASSERT_TRUE(job.ok()) << job;
  const json findings = Ask({"diagnose", work()}).at("findings");
  const auto late = std::find_if(findings.begin(), findings.end(),
                                 [](const json& one) { return one.at("kind") == "late-rank"; });
  ASSERT_NE(late, findings.end()) << findings;
  EXPECT_EQ(late->at("ranks"), json{0});
}

INSTANTIATE_TEST_SUITE_P(, Lammps, testing::Values(2, 4), testing::PrintToStringParamName());

}  // namespace
}  // namespace uctrace::test
