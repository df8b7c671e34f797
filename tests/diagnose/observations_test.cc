// Each finding that leaves the verdict alone, on a real job and on a twin that must not have it.
#include <gmock/gmock.h>
#include <sched.h>

#include "tests/diagnose/scenario.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Observations : public ScenarioTest {
 protected:
  Report Diagnose(const std::string& program, const Argv& arguments, int ranks = 2) const {
    return RunToEnd({program, arguments, ranks, {}, /*stall_timeout=*/"0"});
  }

  // The finding of a job that ended well.
  ReportedFinding With(std::string_view kind, const std::string& program, const Argv& arguments,
                       int ranks = 2) const {
    const Report report = Diagnose(program, arguments, ranks);
    EXPECT_EQ(report.verdict, "healthy") << report;
    const ReportedFinding* finding = report.Find(kind);
    EXPECT_NE(finding, nullptr) << report;
    return finding != nullptr ? *finding : ReportedFinding{};
  }

  void ExpectWithout(std::string_view kind, const std::string& program, const Argv& arguments,
                     int ranks = 2) const {
    const Report report = Diagnose(program, arguments, ranks);
    EXPECT_EQ(report.verdict, "healthy") << report;
    EXPECT_EQ(report.Find(kind), nullptr) << report;
  }
};

TEST_P(Observations, LateRank) {
  const ReportedFinding finding = With("late-rank", "imbalance", {"late"}, 3);
  EXPECT_THAT(finding.ranks, ElementsAre(1));
  for (const int rank : {0, 1, 2}) {
    EXPECT_TRUE(finding.Cites(rank, SiteOf("imbalance.c", "allreduce"))) << rank;
  }
  EXPECT_THAT(finding.summary, HasSubstr("cost ranks 0,2"));
  // It slept for 1.6 s, and `stats` shows the same imbalance.
  const nlohmann::json late = Ask({"stats", work()}).at("waits").at(1);
  EXPECT_GE(late.at("run_seconds").get<double>() - late.at("waited_seconds").get<double>(), 1.5);
  EXPECT_THAT(Ctl({"stats", work()}).out, testing::ContainsRegex("SHARE\n +1 "));
  ExpectWithout("late-rank", "imbalance", {"even"});
}

TEST_P(Observations, AnotherRanksSlowStartHidesNoLateRank) {
  EXPECT_THAT(With("late-rank", "imbalance", {"late-after-slow-start"}).ranks, ElementsAre(1));
}

TEST_P(Observations, LateRankAtANonblockingCollective) {
  const ReportedFinding finding = With("late-rank", "imbalance", {"late-nonblocking"});
  EXPECT_THAT(finding.ranks, ElementsAre(1));
  EXPECT_TRUE(finding.Cites(1, SiteOf("imbalance.c", "ibarrier")));
}

TEST_P(Observations, NeitherASlowStartNorAnIdleRootMakesARankLate) {
  ExpectWithout("late-rank", "imbalance", {"slow-start"});
  ExpectWithout("late-rank", "imbalance", {"idle-root"});
}

TEST_P(Observations, LateRankThroughAChainOfNeighbours) {
  const ReportedFinding finding = With("late-rank", "imbalance", {"late-neighbour"}, 3);
  EXPECT_THAT(finding.ranks, ElementsAre(2));
  EXPECT_THAT(finding.summary, HasSubstr("cost ranks 0-1"));
  EXPECT_TRUE(finding.Cites(0, SiteOf("imbalance.c", "halo")));
  ExpectWithout("late-rank", "imbalance", {"one-late-halo"}, 3);
}

TEST_P(Observations, HotCall) {
  const ReportedFinding finding = With("hot-call", "imbalance", {"hot"}, 1);
  EXPECT_THAT(finding.summary, HasSubstr("MPI_Sendrecv, at " + SiteOf("imbalance.c", "hot")));
  ExpectWithout("hot-call", "imbalance", {"warm"}, 1);
}

TEST_P(Observations, LateRankHasItsStretchOfCodeAndItsCause) {
  const Report asleep = Diagnose("pace", {"sleeps"});
  ASSERT_NE(asleep.Find("late-rank"), nullptr) << asleep;
  EXPECT_THAT(asleep.text,
              testing::ContainsRegex("from this call +" + SiteOf("pace.c", "before") +
                                     "\n.*up to this call +" + SiteOf("pace.c", "after")));
  EXPECT_THAT(asleep.text, HasSubstr("slept or was blocked"));
  const Report busy = Diagnose("pace", {"computes"});
  EXPECT_THAT(busy.text, testing::ContainsRegex("rank 1 (computed|waited for a CPU) for"));
  EXPECT_THAT(busy.text, testing::Not(HasSubstr("slept")));
}

TEST_P(Observations, StatsAndDiffNameThePhaseThatGotSlower) {
  for (const char* name : {"even", "sleeps"}) {
    const Argv job = mpi().Launch(2, {mpi().Program("pace"), name});
    ASSERT_TRUE(RunCommand(Recorded(name, job)).ok());
  }
  const nlohmann::json stats = Ask({"stats", "sleeps", "--rank", "1"});
  double covered = 0;
  for (const nlohmann::json& site : stats.at("sites")) {
    const bool in_run = site.at("name") != "MPI_Init" && site.at("name") != "MPI_Finalize";
    covered +=
        site.at("outside_seconds").get<double>() + (in_run ? site.at("seconds").get<double>() : 0);
    if (site.at("site") != SiteOf("pace.c", "after")) continue;
    EXPECT_GE(site.at("outside_seconds"), 1.59);
    EXPECT_EQ(site.at("previous").size(), 3);  // With MPI_Init.
  }
  double windows = 0;
  int calls = 0;
  for (const nlohmann::json& window : stats.at("windows")) {
    windows += window.at("seconds").get<double>();
    calls += window.at("calls").get<int>();
  }
  EXPECT_EQ(calls, 24);
  EXPECT_GE(covered, windows - 1e-6);
  EXPECT_GE(windows, 1.59);
  EXPECT_THAT(Ctl({"diff", "even/", "sleeps/"}).out,
              HasSubstr("between MPI_Bcast at " + SiteOf("pace.c", "before") +
                        " and MPI_Allreduce at " + SiteOf("pace.c", "after") + " got slower"));
}

TEST_P(Observations, Slowdown) {
  const Outcome job = RunCommand(CommandOf({"pace", {"throttled"}, 2, {}, "0"}));
  const nlohmann::json findings = Ask({"diagnose", work()}).at("findings");
  ASSERT_EQ(findings.at(0).at("kind"), "slowdown") << findings;
  EXPECT_EQ(findings[0].at("ranks"), nlohmann::json{1});
  const int64_t turn = std::stoll(job.out.substr(job.out.find("turn ") + 5));
  EXPECT_LT(std::abs(findings[0].at("time_ns").get<int64_t>() - turn), 500'000'000) << findings;
  ExpectWithout("slowdown", "pace", {"next-phase"}, 1);
}

TEST_P(Observations, BusyThreadsOnOneCore) {
  EXPECT_THAT(With("shared-core", "pace", {"threads-at-once"}, 1).summary,
              testing::ContainsRegex("[2-5] busy threads of rank 0 had to share CPU"));
  ExpectWithout("shared-core", "pace", {"threads-in-turn"}, 1);
}

TEST_P(Observations, TypeMismatch) {
  const ReportedFinding finding = With("type-mismatch", "types", {"derived"}, 3);
  EXPECT_THAT(finding.summary,
              HasSubstr("rank 0 sent MPI_DOUBLE that rank 1 received as MPI_LONG_LONG"));
  EXPECT_EQ(finding.evidence.size(), 2);
  EXPECT_TRUE(finding.Cites(0, SiteOf("types.c", "send")));
  EXPECT_THAT(With("type-mismatch", "types", {"structure"}, 3).summary,
              HasSubstr("a structure of 2 elements in 12 B that rank 1 received as another"));
  EXPECT_TRUE(
      With("type-mismatch", "types", {"nonblocking"}, 3).Cites(1, SiteOf("types.c", "stream")));
  const ReportedFinding collective = With("type-mismatch", "types", {"collective"}, 3);
  EXPECT_THAT(collective.ranks, ElementsAre(2));
  EXPECT_TRUE(collective.Cites(0, SiteOf("types.c", "broadcast")));
  EXPECT_THAT(With("type-mismatch", "types", {"gathered"}, 3).ranks, ElementsAre(0, 1, 2));
  EXPECT_THAT(With("type-mismatch", "types", {"varying"}, 3).ranks, ElementsAre(0, 2));
  ExpectWithout("type-mismatch", "types", {"right"}, 3);
}

TEST_P(Observations, Serialization) {
  for (const char* cause : {"busy-master", "in-turn"}) {
    const ReportedFinding finding = With("serialization", "imbalance", {cause}, 4);
    EXPECT_THAT(finding.ranks, ElementsAre(0)) << cause;
    EXPECT_TRUE(finding.Cites(3, SiteOf("imbalance.c", "await task"))) << cause;
  }
  ExpectWithout("serialization", "imbalance", {"busy-workers"}, 4);
}

TEST_P(Observations, SlowTransport) {
  if (!mpi().EndsOverTcp()) GTEST_SKIP() << "this MPI may hang over TCP";
  EXPECT_THAT(With("slow-transport", "surroundings", {"01", "UCX_TLS=tcp,self"}).ranks,
              ElementsAre(0, 1));
  EXPECT_THAT(With("slow-transport", "surroundings", {"1", "UCX_TLS=tcp,self"}).ranks,
              ElementsAre(1));
  ExpectWithout("slow-transport", "surroundings", {"01", "UCX_TLS=tcp,self,sm"});
}

TEST_P(Observations, SharedCore) {
  EXPECT_THAT(With("shared-core", "surroundings", {"01", "cpu=0"}).ranks, ElementsAre(0, 1));
  cpu_set_t cpus;
  ASSERT_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
  if (CPU_COUNT(&cpus) < 2) GTEST_SKIP() << "the twin needs two CPUs";
  ExpectWithout("shared-core", "surroundings", {"0", "cpu=0", "1", "cpu=1"});
}

TEST_P(Observations, SettingsDiffer) {
  const ReportedFinding finding =
      With("settings-differ", "surroundings", {"2", "UCX_RNDV_THRESH=4096"}, 3);
  EXPECT_THAT(finding.ranks, ElementsAre(2));
  EXPECT_THAT(finding.summary, HasSubstr("UCX_RNDV_THRESH"));
  ExpectWithout("settings-differ", "surroundings", {"012", "UCX_RNDV_THRESH=4096"}, 3);
}

TEST_P(Observations, UcxUnused) {
  ExpectWithout("ucx-unused", "surroundings", {"01", "MPIR_CVAR_NOLOCAL=1"});
  // Debian's MPICH has no way round UCX.
  if (mpi().name != "openmpi") return;
  // Open MPI may choose, loads UCX, finds none of the transports that it wants, and passes it over.
  const Argv passed_over = {"01", "OMPI_MCA_pml=^v", "01", "OMPI_MCA_pml_ucx_tls=none"};
  EXPECT_THAT(With("ucx-unused", "surroundings", passed_over).ranks, ElementsAre(0, 1));
}

TEST_P(Observations, Backlog) {
  const Report report = Diagnose("leftovers", {"backlog", "sloppy"}, 3);
  EXPECT_EQ(report.verdict, "killed") << report;
  const ReportedFinding* finding = report.Find("backlog");
  ASSERT_NE(finding, nullptr) << report;
  EXPECT_THAT(finding->ranks, ElementsAre(2));
  EXPECT_THAT(finding->summary, HasSubstr("150 messages"));
  EXPECT_TRUE(finding->Cites(2, SiteOf("leftovers.c", "surplus")));
  EXPECT_EQ(report.Find("unmatched-message"), nullptr) << report;

  const Report twin = Diagnose("leftovers", {"backlog", "tidy"}, 3);
  EXPECT_EQ(twin.Find("backlog"), nullptr) << twin;
}

TEST_P(Observations, UnmatchedMessage) {
  const ReportedFinding finding = With("unmatched-message", "leftovers", {"message", "sloppy"});
  EXPECT_THAT(finding.ranks, ElementsAre(1));
  ASSERT_EQ(finding.evidence.size(), 1);
  EXPECT_TRUE(finding.Cites(1, SiteOf("leftovers.c", "unmatched")));
  EXPECT_THAT(finding.evidence[0].detail, HasSubstr("to rank 0, tag 6"));
  ExpectWithout("unmatched-message", "leftovers", {"message", "tidy"});
}

TEST_P(Observations, HandleLeak) {
  const ReportedFinding finding = With("handle-leak", "leftovers", {"handles", "sloppy"});
  EXPECT_THAT(finding.ranks, ElementsAre(1));
  ASSERT_EQ(finding.evidence.size(), 1);
  EXPECT_TRUE(finding.Cites(1, SiteOf("leftovers.c", "datatype")));
  EXPECT_EQ(finding.evidence[0].detail, "100 datatypes");
  ExpectWithout("handle-leak", "leftovers", {"handles", "tidy"});
}

TEST_P(Observations, RequestLeak) {
  const ReportedFinding finding = With("handle-leak", "leftovers", {"requests", "sloppy"});
  EXPECT_THAT(finding.ranks, ElementsAre(0));
  EXPECT_TRUE(finding.Cites(0, SiteOf("leftovers.c", "request")));
  ExpectWithout("handle-leak", "leftovers", {"requests", "tidy"});
}

INSTANTIATE_FOR_EACH_MPI(Observations);

}  // namespace
}  // namespace uctrace::test
