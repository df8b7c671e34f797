// Every verdict, on real jobs of both MPIs, and the same programs without their mistake.
#include <gmock/gmock.h>

#include "tests/daemon/fixture.h"
#include "tests/diagnose/case.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

using testing::Combine;
using testing::HasSubstr;
using testing::Not;
using testing::ValuesIn;

const std::vector<Case> kHangs = {
    {"messages", "send_first", "deadlock", {0, 1}, "Neither has posted a receive"},
    {"messages", "ssend_ring", "deadlock", {0, 1, 2}, "ranks 0-2 have waited for each other"},
    {"messages", "wrong_tag", "deadlock", {0, 1}, "near miss: rank 0 expects tag 8"},
    {"messages", "wrong_comm", "deadlock", {0, 1}, "rank 1 expects it on MPI_COMM_WORLD"},
    {"messages", "any_source", "deadlock", {0, 1, 2}, "  ranks 1-2  MPI_Recv"},
    {"messages", "wait_some", "deadlock", {0, 2}, "MPI_Waitsome"},
    {"messages", "wait_all", "deadlock", {0, 2}, "its request, not matched"},
    {"messages", "probes", "deadlock", {0, 1}, "polling for rank 0"},
    {"messages", "drowsy_polls", "deadlock", {0, 1}, "polling for rank 1"},
    {"messages", "persistent", "deadlock", {0, 1}, "MPI_Recv_init"},
    {"messages", "started_sends", "deadlock", {0, 1}, "Neither has posted a receive"},
    {"messages", "across_groups", "deadlock", {0, 2}, "was made at messages.c"},
    {"messages", "two_threads", "deadlock", {0, 1}, "from rank 1, tag 1"},
    {"messages", "idle_thread", "inconclusive", {}, "ranks 0 and 1 may be deadlocked"},
    {"messages", "any_of_sleeper", "absent-rank", {2}, "waiting for rank 1 or rank 2"},
    {"messages", "endless_loop", "absent-rank", {2}, "in endless_loop"},
    {"messages", "early_finalize", "absent-rank", {1}, "called MPI_Finalize."},
    {"collectives", "other_call", "collective-mismatch", {1}, "collective #11 on MPI_COMM_WORLD"},
    {"collectives", "long_ago", "collective-mismatch", {2}, "MPI_Allreduce with MPI_MAX"},
    {"collectives", "skipped_fence", "collective-mismatch", {2}, "rank 2 called MPI_Win_free"},
    {"collectives", "skipped_write", "collective-mismatch", {0}, "collective #1 on cells.bin"},
    {"collectives", "crossed_comms", "deadlock", {0, 1}, "Make the ranks agree on the order"},
    {"collectives", "nonblocking", "deadlock", {0, 1}, "MPI_Iallreduce #1 on MPI_COMM_WORLD"},
    {"collectives", "neighbours", "deadlock", {0, 1}, "MPI_Neighbor_allgather"},
    {"collectives", "exposure", "deadlock", {0, 1}, "waiting for rank 1"},
    {"collectives", "skipped_access", "deadlock", {0, 2}, "polling for rank 2"},
    {"collectives", "late_target", "absent-rank", {1}, "waiting for rank 1"},
    {"collectives", "held_lock", "deadlock", {0, 1}, "waiting for the lock's holder"},
    {"collectives", "unequal_arguments", "absent-rank", {1}, "in pause"},
};

const std::vector<Case> kEndings = {
    {"endings", "truncation", "mpi-error", {2}, "16 bytes, and the receive has room for 12"},
    {"endings", "truncated_request", "mpi-error", {1}, "16 bytes, and the receive has room for 12"},
    {"endings", "bad_rank", "mpi-error", {1}, "dest=3"},
    {"endings", "null_comm", "mpi-error", {1}, "MPI_Comm_size failed in rank 1"},
    {"endings", "checked_error", "mpi-error", {1}, "MPI_ERR_COUNT"},
    {"endings", "too_late", "mpi-error", {1}, "called MPI_Barrier after MPI_Finalize"},
    {"endings", "null_pointer", "crash", {2}, "died of SIGSEGV at address 0x0"},
    {"endings", "bad_buffer", "crash", {0}, "A crash inside MPI"},
    {"endings", "aborts", "crash", {1}, "died of SIGABRT"},
    {"endings", "exits", "early-exit", {1}, "in exit, called from exits"},
    {"endings", "gives_up", "early-exit", {2}, "called MPI_Abort with code 7"},
    {"endings", "one_is_killed", "killed", {1}, "was the first to die"},
};

class Hangs : public CaseTest {};

TEST_P(Hangs, AreDiagnosedLiveAndAfterSigkill) {
  // Open MPI would wait a second before it cleans up.
  BackgroundCommand job(Command(), {.env = {{"OMPI_MCA_odls_base_sigkill_timeout", "0"}}});
  AwaitLiveVerdict(work(), one());
  ExpectFinding(KillAll(work(), job), one(), one().kind);
}

INSTANTIATE_TEST_SUITE_P(, Hangs, Combine(ValuesIn(AllMpis()), ValuesIn(kHangs)), CaseTest::Name);

class Endings : public CaseTest {};

TEST_P(Endings, AreToldFromTheCleanUp) {
  EXPECT_FALSE(RunCommand(Command()).ok());
  ExpectFinding(DiagnoseWork(work()), one(), one().kind);
}

INSTANTIATE_TEST_SUITE_P(, Endings, Combine(ValuesIn(AllMpis()), ValuesIn(kEndings)),
                         CaseTest::Name);

class Verdicts : public ScenarioTest {};

TEST_P(Verdicts, TheSameProgramsWithoutTheirMistakesAreHealthy) {
  for (const char* program : {"messages", "collectives", "endings"}) {
    const Report report = RunToEnd(ScenarioOf(program, "all", "sound"));
    EXPECT_EQ(report.verdict, "healthy") << program << report;
    for (const char* kind : {"handled-error", "collective-differs"}) {
      EXPECT_EQ(report.Find(kind), nullptr) << program << report;
    }
    EXPECT_THAT(report.text, HasSubstr("the job ran to its end"));
    std::filesystem::remove_all(work());
  }
}

TEST_P(Verdicts, AnErrorThatTheJobSurvivesIsOnlyAFinding) {
  const Case one = {"endings", "ignored_error", "handled-error", {1}, "count=-1"};
  ExpectFinding(RunToEnd(ScenarioOf(one.program, one.name, "faulty")), one, "healthy");
}

TEST_P(Verdicts, ADisagreementThatTheJobSurvivesIsOnlyAFinding) {
  const Case one = {"collectives", "other_operation", "collective-differs", {0}, "with MPI_MIN"};
  ExpectFinding(RunToEnd(ScenarioOf(one.program, one.name, "faulty")), one, "healthy");
}

TEST_P(Verdicts, AStallThatEndedIsNoVerdict) {
  BackgroundCommand job(CommandOf(ScenarioOf("endings", "pauses", "faulty")));
  AwaitLiveVerdict(work(), {"endings", "pauses", "absent-rank", {1}, "Stalled so far"});
  WriteFile(scratch() / "go", "");
  ASSERT_TRUE(job.Wait().ok());
  const Report report = DiagnoseWork(work());
  EXPECT_EQ(report.verdict, "healthy") << report;
}

TEST_P(Verdicts, AJobThatIsKilledAtWorkIsNotCalledHung) {
  Scenario scenario = ScenarioOf("endings", "overtime", "faulty");
  scenario.stall_timeout = "300";
  BackgroundCommand job(CommandOf(scenario));
  ASSERT_TRUE(WaitUntil([&] {
    const std::string out = job.out();
    return std::ranges::count(out, '\n') == kRanks + 1;
  }));
  const Report report = KillAll(work(), job);
  EXPECT_EQ(report.verdict, "killed") << report;
  EXPECT_THAT(report.text, HasSubstr("time limit"));
}

TEST_P(Verdicts, WithoutTheCulpritsRecordNobodyIsBlamed) {
  RunToEnd(ScenarioOf("endings", "null_pointer", "faulty"));
  int removed = 0;
  for (const std::filesystem::path& dump : EventDirectories(work(), "stackcore")) {
    if (ReadFile(dump / "manifest.json").find("SIGSEGV") == std::string::npos) continue;
    std::filesystem::remove_all(dump.parent_path());
    ++removed;
  }
  ASSERT_EQ(removed, 1);
  const Report report = DiagnoseWork(work());
  EXPECT_EQ(report.verdict, "inconclusive") << report;
  EXPECT_THAT(report.text, HasSubstr("no record of 1 of the 3 ranks"));
}

TEST_P(Verdicts, RecordedCallStacksAreShown) {
  Scenario scenario = ScenarioOf("collectives", "other_operation", "faulty");
  EXPECT_THAT(RunToEnd(scenario).text, Not(HasSubstr("called from")));
  scenario.options.env["UCTRACE_BACKTRACE"] = "8";
  EXPECT_THAT(RunToEnd(scenario).text, HasSubstr("called from RunCases"));
}

INSTANTIATE_FOR_EACH_MPI(Verdicts);

}  // namespace
}  // namespace uctrace::test
