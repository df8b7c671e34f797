// Failures whose cause lies in a rank's process, on real jobs with default settings.
#include <gmock/gmock.h>

#include <thread>

#include "tests/daemon/fixture.h"
#include "tests/diagnose/case.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Combine;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ValuesIn;

const std::vector<Case> kEnds = {
    {"processes", "handler_aborts", "crash", {1}, "handler running, it then called MPI_Abort"},
    {"processes", "handler_exits", "crash", {1}, "handler running, it then exited with code 0"},
    {"processes", "handler_reraises", "crash", {1}, "died of SIGSEGV at address 0x0"},
    {"processes", "survived_fault", "early-exit", {2}, "called MPI_Abort with code 3"},
    {"processes", "says_why", "early-exit", {2}, "\"ERROR: the mesh has a hole\""},
    {"processes", "fails_at_last", "error-exit", {0}, "\"ERROR: did not converge\""},
    {"processes", "damaged_heap", "crash", {1}, "The cause lies earlier"},
    {"processes", "unmapped_buffer", "crash", {1}, "gave MPI_Irecv"},
    {"processes", "overflowed_offset", "crash", {0}, "It was given displs[2]=-2147483640"},
    {"processes", "closed_pipe", "killed", {1}, "whose reader had gone, at processes.c"},
    {"processes", "other_says_why", "early-exit", {0}, "negative density in cell 7"},
    {"exceptions", "uncaught", "crash", {1}, "uncaught std::range_error"},
    {"exceptions", "caught", "crash", {2}, "rank 2 died of SIGABRT, at exceptions.cpp"},
};

const std::vector<Case> kStandstills = {
    {"processes", "handler_hangs", "crash", {1}, "stuck in its signal handler"},
    {"processes", "one_step_more", "collective-mismatch", {2}, "6 times"},
    {"processes", "stopped", "absent-rank", {1}, "stopped"},
    {"processes", "locked_file", "absent-rank", {2}, "results.lock"},
    {"processes", "empty_pipe", "absent-rank", {1}, "pipe"},
    {"processes", "retries", "deadlock", {0, 1}, "polling for rank 1"},
    {"exceptions", "unwinding", "collective-mismatch", {1}, "no such cell"},
};

Scenario WithDefaults(const std::string& program, const std::string& name, const char* variant) {
  Scenario scenario = ScenarioOf(program, name, variant);
  scenario.stall_timeout = "";
  return scenario;
}

// Nothing shows from outside when the daemon has taken its stacks, so a slow machine gets more
// time.
Report KillLater(const std::filesystem::path& work, const Argv& command,
                 const std::function<bool(const Report&)>& is_complete) {
  Report report;
  for (const auto time : {3500ms, 15000ms}) {
    std::filesystem::remove_all(work);
    BackgroundCommand job(command, {.env = {{"OMPI_MCA_odls_base_sigkill_timeout", "0"}}});
    EXPECT_TRUE(WaitUntil([&] { return Count(job.out(), "pid ") == kRanks; }));
    std::this_thread::sleep_for(time);
    EXPECT_THAT(EventDirectories(work, "schedule"), IsEmpty());
    report = KillAll(work, job);
    if (is_complete(report)) break;
  }
  return report;
}

class Ends : public CaseTest {};

TEST_P(Ends, HaveTheirCause) {
  RunCommand(Command(""));
  ExpectFinding(DiagnoseWork(work()), one(), one().kind);
}

INSTANTIATE_TEST_SUITE_P(, Ends, Combine(ValuesIn(AllMpis()), ValuesIn(kEnds)), CaseTest::Name);

class Standstills : public CaseTest {};

TEST_P(Standstills, HaveTheirCauseLongBeforeTheStallTimeout) {
  const auto is_right = [](const Report& report) { return WhatIsAmiss(report, one()).empty(); };
  ExpectFinding(KillLater(work(), Command(""), is_right), one(), one().kind);
}

INSTANTIATE_TEST_SUITE_P(, Standstills, Combine(ValuesIn(AllMpis()), ValuesIn(kStandstills)),
                         CaseTest::Name);

class Causes : public ScenarioTest {
 protected:
  Report RunWorlds(const Argv& launcher, const char* mode, const char* variant) const {
    std::filesystem::remove_all(work());
    RunCommand(
        Recorded(work(), Concat({launcher, {mpi().Program("verdict_worlds"), mode, variant}})));
    return DiagnoseWork(work());
  }

  // What of the job's output is stored.
  std::string StoredOutput() const {
    std::string text;
    for (const char* kind : {"exit", "stackcore"}) {
      for (const model::Process& one : Dumps(work(), kind)) text += one.out.text + one.err.text;
    }
    return text;
  }
};

TEST_P(Causes, TheSameProgramsWithoutTheirMistakesAreHealthyAndKeepNoOutput) {
  for (const char* program : {"processes", "exceptions"}) {
    const Report report = RunToEnd(WithDefaults(program, "all", "sound"));
    EXPECT_EQ(report.verdict, "healthy") << program << report;
    EXPECT_EQ(StoredOutput(), "");
    std::filesystem::remove_all(work());
  }
}

TEST_P(Causes, ASearchThatProbesIsNoDeadlock) {
  const Report report = KillLater(work(), CommandOf(WithDefaults("processes", "search", "faulty")),
                                  [](const Report&) { return true; });
  EXPECT_EQ(report.verdict, "killed") << report;
  EXPECT_THAT(report.findings.at(0).ranks, IsEmpty()) << report;
}

TEST_P(Causes, RanksThatHadLongBeenSilentAreNotAcquitted) {
  for (const auto& [name, phrase] : {std::pair("silent", "No rank had finished a call"),
                                     {"one_silent", "Killed"},
                                     {"all_stopped", "had stopped ranks 0-2"}}) {
    const auto says = [&](const Report& one) { return Count(one.text, phrase) > 0; };
    const Report report =
        KillLater(work(), CommandOf(WithDefaults("processes", name, "faulty")), says);
    EXPECT_THAT(report.text, AllOf(HasSubstr(phrase), testing::Not(HasSubstr("to blame"))));
  }
}

TEST_P(Causes, AKilledRankIsShownWithTheMemoryThatItHeld) {
  RunToEnd(WithDefaults("processes", "outgrows", "faulty"));
  const std::vector<model::Process> dumps = Dumps(work(), "stackcore");
  const auto grown = std::ranges::find(dumps, 1, &model::Process::rank);
  ASSERT_NE(grown, dumps.end());
  ASSERT_THAT(grown->dump.usage, testing::Not(IsEmpty()));
  EXPECT_GT(grown->dump.usage.back().resident, 100 << 20);
}

TEST_P(Causes, AJobThatRecoversLeavesNoStacks) {
  BackgroundCommand job(CommandOf(WithDefaults("endings", "pauses", "faulty")));
  ASSERT_TRUE(WaitUntil([&] { return Count(job.out(), "pid ") == kRanks; }));
  std::this_thread::sleep_for(3500ms);
  WriteFile("go", "");
  ASSERT_TRUE(job.Wait().ok());
  EXPECT_THAT(EventDirectories(work(), "schedule"), IsEmpty());
  EXPECT_EQ(DiagnoseWork(work()).verdict, "healthy");
}

TEST_P(Causes, SigtermLeavesEachRanksStack) {
  BackgroundCommand job(CommandOf(WithDefaults("endings", "pauses", "faulty")));
  ASSERT_TRUE(WaitUntil([&] { return Count(job.out(), "pid ") == kRanks; }));
  KillAll(work(), job, SIGTERM);
  const std::vector<model::Process> dumps = Dumps(work(), "stackcore");
  EXPECT_TRUE(std::ranges::any_of(dumps, [](const model::Process& one) {
    return !one.dump.stacks.empty() &&
           std::ranges::any_of(Places(one, one.dump.stacks[0]), [](const std::string& place) {
             return place.starts_with("endings.c:");
           });
  }));
}

TEST_P(Causes, BundleAndReportSayThatTheyHoldOutputAndCanLeaveItOut) {
  RunToEnd(WithDefaults("processes", "says_why", "faulty"));
  EXPECT_THAT(StoredOutput(), HasSubstr("the mesh has a hole"));
  for (const bool without : {false, true}) {
    const Argv flag = without ? Argv{"--without-output"} : Argv{};
    const std::string name = without ? "without" : "with";
    for (const auto& [command, file] :
         {std::pair("report", name + ".html"), {"bundle", name + ".tar.gz"}}) {
      const Outcome made = Ctl(Concat({{command, work(), "-o", file}, flag}));
      ASSERT_TRUE(made.ok()) << made;
      EXPECT_EQ(Count(made.err + made.out, "--without-output"), !without) << made;
    }
    std::filesystem::create_directory(name);
    ASSERT_TRUE(RunCommand({"tar", "-xf", name + ".tar.gz", "-C", name}).ok());
    EXPECT_EQ(RunCommand({"grep", "-r", "has a hole", name}).ok(), !without);
    const Report report = DiagnoseWork(*std::filesystem::directory_iterator(name));
    EXPECT_EQ(report.verdict, "early-exit");
    EXPECT_EQ(Count(report.text, "has a hole") != 0, !without) << report;
  }
}

TEST_P(Causes, AnEndOrACallBeforeInit) {
  const Argv launcher = mpi().Launch(2, {});
  const Report called = RunWorlds(launcher, "early", "faulty");
  EXPECT_THAT(called.findings.at(0).summary,
              AllOf(HasSubstr("MPI_Comm_rank"), HasSubstr("before MPI_Init"),
                    HasSubstr(SiteOf("worlds.c", "early"))));
  const Report left = RunWorlds(launcher, "leave", "faulty");
  EXPECT_THAT(left.findings.at(0).summary, AllOf(HasSubstr("code 4"), HasSubstr("before MPI_Init"),
                                                 HasSubstr(SiteOf("worlds.c", "leave"))));
  EXPECT_EQ(RunWorlds(launcher, "early", "sound").verdict, "healthy");
}

TEST_P(Causes, RanksThatAreEachAloneHadTheWrongLauncher) {
  const Mpi& other = mpi().name == "mpich" ? OpenMpi() : Mpich();
  const Report report = RunWorlds(other.Launch(2, {}), "plain", "sound");
  EXPECT_NE(report.Find("launcher-mismatch"), nullptr) << report;
  EXPECT_THAT(report.text, HasSubstr("but alone"));
  EXPECT_EQ(RunWorlds(other.Launch(1, {}), "plain", "sound").Find("launcher-mismatch"), nullptr);
}

TEST_P(Causes, SpawnedRanksBelongToTheirParentsJob) {
  if (mpi().name == "mpich") GTEST_SKIP() << "MPICH cannot spawn over UCX";
  const Argv launcher = mpi().Launch(1, {});
  const Report report = RunWorlds(launcher, "spawn", "faulty");
  EXPECT_EQ(report.verdict, "crash") << report;
  EXPECT_THAT(report.findings.at(0).summary,
              AllOf(HasSubstr("spawn"), HasSubstr(SiteOf("worlds.c", "child"))));
  EXPECT_EQ(Ask({"list", work()}).at("jobs").size(), 1);
  EXPECT_EQ(RunWorlds(launcher, "spawn", "sound").verdict, "healthy");
}

INSTANTIATE_FOR_EACH_MPI(Causes);

}  // namespace
}  // namespace uctrace::test
