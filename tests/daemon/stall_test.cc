// Stall capture on real jobs. A loaded machine may stall any job for a moment, so each test looks
// only at the dumps from after its job has reached the state in question.
#include <algorithm>
#include <csignal>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr model::DurationNs kTimeout = 1'000'000'000;

model::TimeNs Now() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

class Stall : public MpiTest {
 protected:
  Argv Job(int ranks, const Argv& steps, const std::string& timeout = "1",
           Placement placement = Placement::kAround) {
    return RecordedJob(work(), mpi(), placement, ranks, Puppet(steps, mpi()),
                       {"--stall-timeout", timeout});
  }

  // Those of `rank` with a stack through this marked line of the puppet.
  std::vector<model::Process> DumpsAt(int32_t rank, std::string_view marker) {
    std::vector<model::Process> dumps = Dumps(work(), "schedule");
    std::erase_if(dumps, [&](const model::Process& process) {
      return process.rank != rank || process.dump.stacks.empty() ||
             std::ranges::count(Places(process, process.dump.stacks[0]), PuppetPlace(marker)) == 0;
    });
    return dumps;
  }

  static bool BothAre(const std::string& state) {
    return std::ranges::count(Ps(), state, &PsRow::state) == 2;
  }

  // Lasts until another job has stalled, and so for longer than the timeout.
  void OutlastTheTimeout() {
    const std::string clock = "clock" + std::to_string(++clocks_);
    BackgroundCommand other(
        Recorded(clock, Puppet({"await=" + clock + "/go"}), {"--stall-timeout", "2"}));
    AwaitDumps(clock, "schedule", 1);
    WriteFile(clock + "/go", "");
    other.Wait();
  }

 private:
  int clocks_ = 0;
};
INSTANTIATE_FOR_EACH_MPI(Stall);

TEST_P(Stall, EachEpisodeIsDumpedOnceForAllRanksWithTheirStacks) {
  BackgroundCommand job(Job(2, {"ready", "0:receive", "1:await=first", "1:send=0", "0:receive",
                                "1:await=second", "1:send=0"}));
  AwaitReady(job, 2);
  ASSERT_TRUE(
      WaitUntil([&] { return !DumpsAt(0, "receive").empty() && !DumpsAt(1, "await").empty(); }));
  const model::Process waiting = DumpsAt(0, "receive").at(0);
  EXPECT_EQ(waiting.dump.reason, model::DumpReason::kStall);
  EXPECT_EQ(waiting.dump.stall_timeout, kTimeout);
  EXPECT_GT(waiting.dump.stacks.size(), 1) << "UCX has a thread of its own";
  OutlastTheTimeout();
  const size_t first_episode = DumpsAt(0, "receive").size();
  OutlastTheTimeout();
  EXPECT_EQ(DumpsAt(0, "receive").size(), first_episode);
  EXPECT_TRUE(BothAre("stalled"));

  WriteFile("first", "");
  ASSERT_TRUE(WaitUntil([&] { return DumpsAt(0, "receive").size() > first_episode; }));
  WriteFile("second", "");
  const Outcome outcome = job.Wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("it was dumped, and is left running"));
}

TEST_P(Stall, APollingLoopIsDumpedWhileAnotherRankWorks) {
  const BackgroundCommand job(Job(2, {"0:poll", "1:work=never"}, "1.5", Placement::kInside));
  const auto polled_for_the_timeout = [](const model::Process& process) {
    return !process.threads.at(0).polls.empty() &&
           process.dump.time - process.dump.last_progress >= 1'500'000'000;
  };
  EXPECT_TRUE(WaitUntil(
      [&] { return std::ranges::any_of(Dumps(work(), "schedule"), polled_for_the_timeout); }));
  AwaitText(job, "polling for any rank");
}

TEST_P(Stall, RunSaysWhoWaitsForWhomAndLeavesTheJobRunning) {
  const Argv steps = {"0:receive", "1:await=go", "1:send=0"};
  for (const Placement placement : {Placement::kAround, Placement::kInside}) {
    std::filesystem::remove("go");
    BackgroundCommand job(Job(2, steps, "1.5", placement));
    AwaitText(job, PuppetPlace("receive"));
    WriteFile("go", "");
    const Outcome outcome = job.Wait();
    EXPECT_TRUE(outcome.ok()) << outcome;
    EXPECT_THAT(outcome.err,
                ContainsRegex("uctrace: Absent rank: rank 0 has waited [^\n]* for rank 1"));
    EXPECT_THAT(outcome.err, ContainsRegex("\nuctrace:   rank 1 [^\n]*" + PuppetPlace("await")));
    // A stall that ended is no verdict.
    EXPECT_THAT(outcome.err, ContainsRegex("exited with code 0\nuctrace: next: [^\n]* stats "));
  }
}

TEST_P(Stall, AJobThatNoLongerCallsMpiIsDumped) {
  const BackgroundCommand job(Job(2, {"await=never"}));
  EXPECT_TRUE(
      WaitUntil([&] { return !DumpsAt(0, "await").empty() && !DumpsAt(1, "await").empty(); }));
}

TEST_P(Stall, AProgramOfUcxAloneIsDumped) {
  const BackgroundCommand job(Job(1, {"ucx", "await=never"}));
  EXPECT_TRUE(WaitUntil([&] {
    return std::ranges::any_of(Dumps(work(), "schedule"), [](const model::Process& one) {
      return one.mpi_phase == MpiPhase::kNotStarted && !one.dump.stacks.empty() &&
             std::ranges::count(Places(one, one.dump.stacks[0]), PuppetPlace("await")) == 1;
    });
  }));
}

TEST_P(Stall, EpisodesInQuickSuccessionLeaveNoBacklogOfDumps) {
  Argv steps;
  for (int i = 0; i < 12; ++i) steps.insert(steps.end(), {"barrier", "nap"});
  setenv("UCTRACE_RECORD_NUM", "100", 1);
  EXPECT_TRUE(RunCommand(Job(1, steps, "10ms")).ok());
  const std::vector<model::Process> dumps = Dumps(work(), "schedule");
  // One may have been on its way, and one ordered on a sample from just before.
  EXPECT_LE(std::ranges::count(dumps, MpiPhase::kFinalized, &model::Process::mpi_phase), 2);
}

TEST_P(Stall, AJobThatHasFinalizedIsNot) {
  const BackgroundCommand job(Job(2, {"finalize", "ready", "await=never"}));
  AwaitReady(job, 2);
  OutlastTheTimeout();
  EXPECT_TRUE(WaitUntil([] { return BothAre("running"); }));
}

TEST_P(Stall, WithTheTimeoutOffTheLastDumpStillTellsTheLastProgress) {
  BackgroundCommand job(Job(2, {"ready", "0:receive", "1:work=never"}, "0"));
  const std::vector<pid_t> pids = AwaitReady(job, 2);
  for (int i = 0; i < 2; ++i) OutlastTheTimeout();  // The daemon samples once a second.
  const model::TimeNs halfway = Now();
  OutlastTheTimeout();
  kill(pids[0], SIGKILL);
  job.Wait();
  EXPECT_THAT(Dumps(work(), "schedule"), IsEmpty());
  const std::vector<model::Process> ranks = Dumps(work(), "stackcore");
  ASSERT_EQ(ranks.size(), 2);
  EXPECT_EQ(ranks[0].dump.stall_timeout, 0);
  EXPECT_GT(ranks[0].dump.last_progress, ranks[0].start_time);
  EXPECT_LT(ranks[0].dump.last_progress, halfway);
  EXPECT_GT(ranks[1].dump.last_progress, halfway);
}

}  // namespace
}  // namespace uctrace::test
