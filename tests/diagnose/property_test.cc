// The analysis against a simulator of MPI, on generated programs. A failure prints its seed.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "analysis/diagnosis.h"
#include "tests/diagnose/simulated_job.h"

namespace uctrace::test {
namespace {

using analysis::Finding;
using analysis::FindingKind;

constexpr model::DurationNs kLongStall = 400'000'000'000;

// UCTRACE_TEST_SEEDS asks for a longer search.
uint32_t Seeds() {
  const char* given = std::getenv("UCTRACE_TEST_SEEDS");
  return given != nullptr ? std::stoul(given) : 1000;
}

size_t SmallTable(uint32_t seed) { return 1 + seed % 3; }

sim::Ranks CulpritsOf(const Finding& finding) {
  sim::Ranks ranks = 0;
  for (const analysis::ProcessIndex rank : finding.culprits) ranks |= 1U << rank;
  return ranks;
}

// One program, run until no rank can advance.
struct Trial {
  Trial(uint32_t seed, bool wildcards, size_t tag_rows = SIZE_MAX)
      : random(seed), program(sim::Generate(random, wildcards)), simulator(program) {
    while (simulator.Advance(random)) ++steps;
    verdict = analysis::Diagnose(KilledJob(simulator, kLongStall, tag_rows)).verdict;
    description = "seed " + std::to_string(seed) + "\n" + sim::Text(program) + verdict.summary;
    for (const analysis::Evidence& row : verdict.evidence) {
      description += "\n" + std::to_string(row.process) + " " + row.site + " " + row.note;
    }
  }

  bool IsStuck() const { return (simulator.Deadlocked() | simulator.Absent()) != 0; }

  FindingKind TrueKind() const {
    return simulator.Deadlocked() != 0 ? FindingKind::kDeadlock : FindingKind::kAbsentRank;
  }

  sim::Ranks TrueCulprits() const {
    return simulator.Deadlocked() != 0 ? simulator.Deadlocked() : simulator.Absent();
  }

  bool BlamesAHang() const { return verdict.kind < FindingKind::kKilled; }

  // Every blocked rank, at the step that it is in.
  bool CitesTheRightLines() const {
    for (int rank = 0; rank < std::ssize(program.steps); ++rank) {
      const std::string site = "sim.c:" + std::to_string(simulator.state(rank).step + 1);
      const auto cites = [&](const auto& row) {
        return int(row.process) == rank && row.site == site;
      };
      if (!simulator.HasFinished(rank) && std::ranges::none_of(verdict.evidence, cites))
        return false;
    }
    return true;
  }

  std::mt19937 random;
  sim::Program program;
  sim::Simulator simulator;
  int steps = 0;
  Finding verdict;
  std::string description;
};

TEST(GeneratedPrograms, HangExactlyWhereTheAnalysisSays) {
  std::map<FindingKind, uint32_t> seen;
  for (uint32_t seed = 0; seed < Seeds(); ++seed) {
    const Trial trial(seed, /*wildcards=*/false);
    ASSERT_EQ(trial.BlamesAHang(), trial.IsStuck()) << trial.description;
    ++seen[trial.IsStuck() ? trial.verdict.kind : FindingKind::kHealthy];
    if (!trial.IsStuck()) continue;
    ASSERT_EQ(trial.verdict.kind, trial.TrueKind()) << trial.description;
    ASSERT_EQ(CulpritsOf(trial.verdict), trial.TrueCulprits()) << trial.description;
    ASSERT_TRUE(trial.CitesTheRightLines()) << trial.description;
  }
  for (const FindingKind kind :
       {FindingKind::kDeadlock, FindingKind::kAbsentRank, FindingKind::kHealthy}) {
    EXPECT_GT(seen[kind], Seeds() / 20) << Name(kind);
  }
}

// The tables cannot always tell which message a pending wildcard receive has taken.
TEST(GeneratedPrograms, WithWildcardsGetNoDeadlockThatIsNotOne) {
  uint32_t stuck = 0;
  uint32_t exact = 0;
  for (uint32_t seed = 0; seed < Seeds(); ++seed) {
    const Trial trial(seed, /*wildcards=*/true);
    ASSERT_EQ(trial.BlamesAHang(), trial.IsStuck()) << trial.description;
    if (!trial.IsStuck()) continue;
    ASSERT_TRUE(trial.CitesTheRightLines()) << trial.description;
    if (trial.verdict.kind == FindingKind::kDeadlock) {
      ASSERT_TRUE(trial.simulator.BlockEachOther(CulpritsOf(trial.verdict))) << trial.description;
    }
    ++stuck;
    exact +=
        trial.verdict.kind == trial.TrueKind() && CulpritsOf(trial.verdict) == trial.TrueCulprits();
  }
  RecordProperty("stuck", stuck);
  RecordProperty("exact", exact);
  EXPECT_GT(stuck, Seeds() / 5);
  EXPECT_GT(exact, stuck * 0.95);
}

// Sums tell the tags of most messages that are under way. Where they do not, the verdict may be in
// doubt, but it must not be false.
TEST(GeneratedPrograms, WhoseRowsAreRetiredAllTheTimeGetNoFalseVerdict) {
  uint32_t stuck = 0;
  uint32_t exact = 0;
  for (uint32_t seed = 0; seed < 2 * Seeds(); ++seed) {
    const Trial trial(seed, /*wildcards=*/seed % 2 == 1, SmallTable(seed));
    if (!trial.IsStuck()) {
      ASSERT_FALSE(trial.BlamesAHang()) << trial.description;
      continue;
    }
    ++stuck;
    if (trial.verdict.kind == FindingKind::kInconclusive) continue;
    ASSERT_TRUE(trial.BlamesAHang()) << trial.description;
    ASSERT_TRUE(trial.CitesTheRightLines()) << trial.description;
    if (trial.verdict.kind == FindingKind::kDeadlock) {
      ASSERT_TRUE(trial.simulator.BlockEachOther(CulpritsOf(trial.verdict))) << trial.description;
    }
    exact +=
        trial.verdict.kind == trial.TrueKind() && CulpritsOf(trial.verdict) == trial.TrueCulprits();
  }
  RecordProperty("stuck", stuck);
  RecordProperty("exact", exact);
  EXPECT_GT(stuck, Seeds() / 5);
  EXPECT_GT(exact, stuck * 0.95);
}

TEST(GeneratedPrograms, ThatWouldFinishAreOnlyKilledAtAnyStep) {
  for (uint32_t seed = 0; seed < Seeds(); ++seed) {
    const Trial trial(seed, /*wildcards=*/true);
    if (trial.IsStuck()) continue;
    std::mt19937 random(seed);
    const sim::Program program = sim::Generate(random, /*wildcards=*/true);
    sim::Simulator again(program);
    const int steps = seed % trial.steps;
    for (int step = 0; step < steps; ++step) again.Advance(random);
    for (const size_t tag_rows : {SIZE_MAX, SmallTable(seed)}) {
      const Finding verdict = analysis::Diagnose(KilledJob(again, 1000, tag_rows)).verdict;
      ASSERT_EQ(verdict.kind, FindingKind::kKilled)
          << verdict.summary << " after " << steps << " steps of " << trial.description;
    }
  }
}

// At every step, as if each rank had stood still there for long. A rank that is ready to leave its
// call may merely have lacked a CPU.
TEST(GeneratedPrograms, AreNeverCancelledIfTheyCouldFinish) {
  uint32_t deadlocks = 0;
  uint32_t cancelled = 0;
  for (uint32_t seed = 0; seed < Seeds() / 5; ++seed) {
    const bool wildcards = seed % 2 == 1;
    const size_t tag_rows = seed % 4 < 2 ? SIZE_MAX : SmallTable(seed);
    const Trial trial(seed, wildcards);
    std::mt19937 random(seed);
    const sim::Program program = sim::Generate(random, wildcards);
    sim::Simulator again(program);
    bool hopeless = false;
    do {
      hopeless = analysis::Diagnose(LivingJob(again, kLongStall, tag_rows)).outlook ==
                 analysis::Outlook::kHopeless;
      ASSERT_TRUE(!hopeless || trial.IsStuck()) << trial.description;
    } while (again.Advance(random));
    deadlocks += trial.simulator.Deadlocked() != 0;
    cancelled += hopeless;
  }
  RecordProperty("deadlocks", deadlocks);
  RecordProperty("cancelled", cancelled);
  EXPECT_GT(cancelled, deadlocks / 2);
}

}  // namespace
}  // namespace uctrace::test
