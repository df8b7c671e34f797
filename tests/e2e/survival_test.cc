// The directories of a job that does not die: at its end, after an error and on request.
#include <gmock/gmock.h>

#include <tuple>

#include "tests/e2e/ending_job.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::IsEmpty;

class Surviving : public IsolatedTest,
                  public testing::WithParamInterface<std::tuple<Mpi, Placement>> {
 protected:
  void Start(const std::string& how) {
    const auto& [mpi, placement] = GetParam();
    const Argv command = {mpi.Program("ending"), how};
    bare_ = StartBare(mpi, command);
    job_ = std::make_unique<BackgroundCommand>(RecordedJob(work(), mpi, placement, 2, command));
  }

  // Lets the job end, and returns rank 1's exit directory.
  json Finish(int exit_code) {
    WriteFile("go", "");
    const Outcome recorded = job_->Wait();
    const json dump = DumpsOf(work(), 1, "exit").at(0);
    EXPECT_EQ(dump.at("exit_code"), exit_code);
    ExpectWellFormed(dump);
    EXPECT_EQ(recorded.exit_code, exit_code) << recorded;
    ExpectSameEnd(recorded, bare_->Wait());
    return dump;
  }

 private:
  std::unique_ptr<BackgroundCommand> bare_;
  std::unique_ptr<BackgroundCommand> job_;
};

TEST_P(Surviving, ANormalEndLeavesExit) {
  Start("normal");
  EXPECT_THAT(CallsAfterSends(Finish(0).at("directory")),
              ElementsAre("MPI_Barrier", "MPI_Finalize"));
  EXPECT_EQ(EventDirectories(work(), "exit").size(), 2);
  EXPECT_THAT(EventDirectories(work(), "stackcore"), IsEmpty());
  EXPECT_THAT(EventDirectories(work(), "schedule"), IsEmpty());
  EXPECT_TRUE(WaitUntil([] { return std::filesystem::is_empty("/dev/shm"); }));
}

TEST_P(Surviving, AFailingStatusLeavesExitWithItsCode) {
  Start("status");
  Finish(7);
}

TEST_P(Surviving, AnErrorReturnLeavesSchedule) {
  Start("error");
  ASSERT_TRUE(WaitUntil([&] { return !EventDirectories(work(), "schedule").empty(); }));
  const json dump = DumpsOf(work(), 1, "schedule").at(0);
  EXPECT_EQ(dump.at("reason"), "error");
  ExpectWellFormed(dump);
  const std::filesystem::path directory = dump.at("directory");
  EXPECT_THAT(CallsAfterSends(directory), testing::Contains("MPI_Send"));
  EXPECT_THAT(ReadFile(directory / "schedule_tracer_mpi.txt"),
              testing::AllOf(testing::HasSubstr("MPI_ERR_RANK"),
                             testing::HasSubstr(".c:" + std::to_string(EndingLine("error")))));
  Finish(0);
  EXPECT_EQ(EventDirectories(work(), "schedule").size(), 1);
}

TEST_P(Surviving, AnErrorReturnJustBeforeTheEndLeavesSchedule) {
  WriteFile("go", "");
  Start("error");
  Finish(0);
  EXPECT_EQ(DumpsOf(work(), 1, "schedule").size(), 1);
}

TEST_P(Surviving, DumpLeavesScheduleAndTheJobGoesOn) {
  Start("wait");
  ASSERT_TRUE(WaitUntil([] { return std::filesystem::exists("waiting"); }));
  const Outcome asked = Ctl({"dump", "--all"});
  ASSERT_TRUE(asked.ok()) << asked;
  EXPECT_EQ(EventDirectories(work(), "schedule").size(), 2);
  const json dump = DumpsOf(work(), 1, "schedule").at(0);
  EXPECT_EQ(dump.at("reason"), "requested");
  ExpectWellFormed(dump);
  EXPECT_THAT(CallsAfterSends(dump.at("directory")), IsEmpty());
  Finish(0);
}

TEST_P(Surviving, StackAndStatsShowWhoWaitsInARunningJob) {
  Start("wait");
  ASSERT_TRUE(WaitUntil([] { return std::filesystem::exists("waiting"); }));
  // Rank 0 is in the barrier while rank 1 sleeps. Without a path, each command takes a new dump.
  const auto share = [](const json& row) {
    return row.at("waited_seconds").get<double>() / row.at("run_seconds").get<double>();
  };
  ASSERT_TRUE(WaitUntil([&] {
    const json waits = Ask({"stats"}).at("waits");
    return share(waits.at(0)) > 0.7 && share(waits.at(1)) < 0.3;
  }));
  EXPECT_THAT(Ctl({"stack", "--rank", "0"}).out,
              testing::AllOf(testing::HasSubstr("inside MPI_Barrier at ending.c"),
                             testing::HasSubstr("uctrace's wrapper"),
                             testing::Not(testing::HasSubstr("wrappers.cc"))));
  Finish(0);
}

INSTANTIATE_TEST_SUITE_P(, Surviving,
                         testing::Combine(testing::ValuesIn(AllMpis()),
                                          testing::Values(Placement::kAround, Placement::kInside)),
                         NameOfCombination());

}  // namespace
}  // namespace uctrace::test
