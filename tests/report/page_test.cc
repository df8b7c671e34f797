// From real jobs to their pages in a browser. The checks of a page are in web/test/.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/e2e/melt.h"
#include "tests/report/browser.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

using testing::HasSubstr;

constexpr char kOldJob[] = UCTRACE_FIXTURES "/format-1.2";

class Report : public IsolatedTest {
 protected:
  Argv Scene(const std::string& scene, int ranks, const Argv& flags = {}) const {
    return Recorded(work(), OpenMpi().Launch(ranks, {program_, scene}), flags);
  }

  static void Succeeds(const Outcome& outcome) { EXPECT_TRUE(outcome.ok()) << outcome; }

  std::string program_ = OpenMpi().Program("scenes");
};

TEST_F(Report, ShowsADeadlock) {
  BackgroundCommand job(Scene("deadlock", 4, {"--stall-timeout", "1"}));
  ASSERT_TRUE(WaitUntil([&] {
    return Ctl({"diagnose", work()}).out.find("waiting for ranks 0 and 1") != std::string::npos;
  }));
  job.Signal(SIGTERM);
  job.Wait();
  Succeeds(CheckReport(work(), "deadlock"));
}

TEST_F(Report, ShowsWhomAWaitWaitsForAndBothHalvesOfASendrecv) {
  RunCommand(Scene("waits", 2, {"--cancel-deadlock"}));
  Succeeds(CheckReport(work(), "waits"));
}

TEST_F(Report, ShowsTheCulpritsStackLastWordsAndLastCalls) {
  RunCommand(Scene("fault", 3));
  Succeeds(CheckReport(work(), "fault"));
}

TEST_F(Report, ShowsALateRank) {
  Succeeds(RunCommand(Scene("late", 4)));
  Succeeds(CheckReport(work(), "late"));
}

TEST_F(Report, ShowsASlowdownInThePictureOfTheWholeRun) {
  Succeeds(RunCommand(Scene("slowdown", 2)));
  Succeeds(CheckReport(work(), "slowdown"));
}

TEST_F(Report, GivesEachThreadALane) {
  Succeeds(RunCommand(Scene("threads", 2)));
  Succeeds(CheckReport(work(), "threads"));
}

TEST_F(Report, ShowsAMasterWithWorkersAndKeepsMarkupAsText) {
  const std::filesystem::path named = scratch() / "<img src=x>";
  std::filesystem::copy_file(program_, named);
  program_ = named;
  Succeeds(RunCommand(Scene("farm", 4)));
  Succeeds(CheckReport(work(), "farm"));
}

TEST_F(Report, ShowsWhereEagerTurnsIntoRendezvous) {
  Succeeds(RunCommand(Recorded(work(), Mpich().Launch(2, {Mpich().Program("scenes"), "sizes"})),
                      {.env = {{"UCX_RNDV_THRESH", "65536"},
                               {"MPIR_CVAR_NOLOCAL", "1"},
                               {"UCTRACE_BUFFER_SIZE", "1M"}}}));
  Succeeds(CheckReport(work(), "sizes"));
}

TEST_F(Report, ShowsATraceAndTheGapThatItsLimitLeaves) {
  const Outcome job = RunCommand(Scene("stream", 2, {"--trace-size", "64K"}),
                                 {.env = {{"UCTRACE_BUFFER_SIZE", "64K"}}});
  EXPECT_THAT(job.err, testing::ContainsRegex("the trace has [0-9]+ of "));
  Succeeds(CheckReport(work(), "stream"));
}

class ReportOfLammps : public Report {
 protected:
  void Record(const std::string& ring, const Argv& flags = {}) {
    WriteFile("melt.in", kMelt);
    Succeeds(RunCommand(Recorded(work(), OpenMpi().Launch(4, kLammps), flags),
                        {.env = {{"UCTRACE_BUFFER_SIZE", ring}}}));
  }
};

TEST_F(ReportOfLammps, HasTheNumbersOfStatsAlsoFromItsSummaries) {
  Record("2M", {"--trace"});
  Succeeds(CheckReport(work(), "lammps", {"--events", "4000"}));
}

TEST_F(ReportOfLammps, SaysWhatAWrappedRingCovers) {
  Record("16K");
  Succeeds(CheckReport(work(), "wrapped"));
}

TEST_F(Report, ShowsManyRanksOnSeveralNodesThoughOneIsMissing) {
  Succeeds(RunCommand({TestProgram("make_busy_job"), work(), "256", "16"}));
  for (const auto& dump : EventDirectories(work(), "exit")) {
    if (dump.filename().string().starts_with("exit_event_1005_")) std::filesystem::remove_all(dump);
  }
  Succeeds(CheckReport(work(), "nodes", {"--since", "100ms", "--until", "130ms"}));
}

TEST_F(Report, OpensAStoredCrash) { Succeeds(CheckReport(kOldJob, "crash")); }

TEST_F(Report, NamesWhatIsWrongAndLeavesAnEarlierFile) {
  WriteFile("job.html", "earlier");
  const auto refusal = [](const Argv& arguments, int exit_code) {
    const Outcome outcome = Ctl(Concat({{"report"}, arguments}));
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome;
    return outcome.err;
  };
  EXPECT_THAT(refusal({kOldJob}, 2), HasSubstr("-o FILE"));
  EXPECT_THAT(refusal({kOldJob, "-o", "job.html", "--since", "soon"}, 2), HasSubstr("'soon'"));
  EXPECT_THAT(refusal({kOldJob, "-o", "job.html", "--since", "9h"}, 1), HasSubstr("ran for"));
  EXPECT_THAT(refusal({kOldJob, "-o", "job.html", "--rank", "7"}, 1), HasSubstr("that rank"));
  EXPECT_THAT(refusal({"nowhere", "-o", "job.html"}, 1), HasSubstr("nowhere"));
  EXPECT_THAT(refusal({kOldJob, "-o", "no/job.html"}, 1), HasSubstr("no/job.html"));
  EXPECT_EQ(ReadFile("job.html"), "earlier");
}

}  // namespace
}  // namespace uctrace::test
