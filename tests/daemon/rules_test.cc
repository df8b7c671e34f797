// The daemon's decisions that need no process: stalls, OOM kills and settings.
#include <gmock/gmock.h>

#include "config/variables.h"
#include "daemon/watch/oom_counter.h"
#include "daemon/watch/stall.h"
#include "daemon/watch/usage_log.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

using namespace std::chrono_literals;
using daemon::Activity;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr model::DurationNs kSecond = 1'000'000'000;
constexpr int kTimeout = 10;

// What a rank does in one second.
using Behaviour = void (*)(Activity&);
void Computes(Activity& a) { a.inside = false; }
void Works(Activity& a) { a = {true, a.records + 1, a.calls + 1}; }
void Blocks(Activity& a) { a = {true, a.records + a.poll_run, a.calls + !a.inside, true}; }
void Polls(Activity& a) { a = {true, a.records, a.calls + 1, false, true}; }
void Transfers(Activity& a) { a = {true, a.records + 1, a.calls, true}; }
void Finalized(Activity& a) { a = {false, a.records, a.calls}; }

class SampledJob {
 public:
  explicit SampledJob(size_t ranks, int timeout = kTimeout)
      : activities_(ranks, {.in_mpi = true}),
        progress_(ranks, daemon::Progress(timeout * kSecond)) {}

  // Returns the seconds, from 1, at which a stall began.
  std::vector<int> Run(int seconds, const std::vector<Behaviour>& ranks,
                       model::DurationNs step = kSecond) {
    std::vector<int> stalls;
    for (int second = 1; second <= seconds; ++second) {
      now_ += step;
      std::vector<daemon::Progress*> job;
      for (size_t rank = 0; rank < ranks.size(); ++rank) {
        ranks[rank](activities_[rank]);
        progress_[rank].Add(activities_[rank], now_, step);
        job.push_back(&progress_[rank]);
      }
      if (BeginsStall(job)) stalls.push_back(second);
      for (const size_t rank : NeedStacks(job)) {
        progress_[rank].NoteStacks();
        stacks_.emplace_back(rank, second);
      }
    }
    return stalls;
  }

  model::TimeNs LastProgress(size_t rank) const { return progress_[rank].last_progress(); }

  // The ranks whose stacks were taken into memory since the last call, each with the second.
  std::vector<std::pair<size_t, int>> TakeStacks() { return std::exchange(stacks_, {}); }

 private:
  std::vector<Activity> activities_;
  std::vector<daemon::Progress> progress_;
  std::vector<std::pair<size_t, int>> stacks_;
  model::TimeNs now_ = 0;
};

TEST(StallRule, ABlockedRankBeginsOneEpisodeAfterTheTimeout) {
  EXPECT_THAT(SampledJob(2).Run(100, {Blocks, Works}), ElementsAre(1 + kTimeout));
}

TEST(StallRule, APollingLoopCountsAsAWait) {
  EXPECT_THAT(SampledJob(2).Run(100, {Polls, Works}), ElementsAre(1 + kTimeout));
}

TEST(StallRule, ASlowPollingLoopCountsToo) {
  SampledJob job(2);
  EXPECT_THAT(job.Run(1, {Polls, Works}), IsEmpty());
  EXPECT_THAT(job.Run(2 * kTimeout, {Computes, Works}), IsEmpty());
  EXPECT_THAT(job.Run(1, {Polls, Works}), ElementsAre(1));
}

TEST(StallRule, ComputingBeforeAWaitIsNotPartOfIt) {
  SampledJob job(2);
  EXPECT_THAT(job.Run(100, {Computes, Works}), IsEmpty());
  EXPECT_THAT(job.Run(100, {Blocks, Works}), ElementsAre(1 + kTimeout));
}

TEST(StallRule, TrafficInsideALongCallIsProgress) {
  SampledJob job(1);
  EXPECT_THAT(job.Run(100, {Transfers}), IsEmpty());
  EXPECT_EQ(job.LastProgress(0), 100 * kSecond);
}

TEST(StallRule, FruitlessPollsAreNoProgress) {
  SampledJob job(1);
  job.Run(5, {Works});
  job.Run(50, {Polls});
  EXPECT_EQ(job.LastProgress(0), 6 * kSecond) << "when it was first seen polling";
}

TEST(StallRule, SilenceOfAllRanksIsOneEpisode) {
  EXPECT_THAT(SampledJob(3).Run(100, {Computes, Computes, Finalized}), ElementsAre(1 + kTimeout));
}

TEST(StallRule, RanksThatHaveFinalizedNeverStall) {
  EXPECT_THAT(SampledJob(2).Run(100, {Finalized, Finalized}), IsEmpty());
}

TEST(StallRule, ARankThatWasWaitingAtTheCaptureIsPartOfThatEpisode) {
  SampledJob job(2);
  job.Run(kTimeout / 2, {Blocks, Works});
  EXPECT_EQ(job.Run(100, {Blocks, Blocks}).size(), 1);
}

TEST(StallRule, AWaitAfterProgressIsANewEpisode) {
  SampledJob job(2);
  EXPECT_EQ(job.Run(50, {Blocks, Computes}).size(), 1);
  job.Run(1, {Works, Works});
  EXPECT_EQ(job.Run(50, {Blocks, Computes}).size(), 1);
}

TEST(StallRule, ZeroSwitchesItOff) {
  EXPECT_THAT(SampledJob(2, 0).Run(1000, {Blocks, Computes}), IsEmpty());
}

TEST(StallRule, TimeSpentSuspendedDoesNotCount) {
  SampledJob job(1);
  job.Run(2, {Blocks});
  EXPECT_THAT(job.Run(1, {Blocks}, 3600 * kSecond), IsEmpty());
}

TEST(EarlyStacks, AreTakenOfAllThatStandStillAndEverMoreRarely) {
  SampledJob job(3, /*timeout=*/300);
  job.Run(5, {Works, Works, Works});
  EXPECT_THAT(job.TakeStacks(), IsEmpty());
  job.Run(4, {Blocks, Computes, Works});
  EXPECT_THAT(job.TakeStacks(), testing::IsSupersetOf({Pair(0, 2), Pair(1, 1)}));
  job.Run(200, {Blocks, Computes, Works});
  EXPECT_THAT(job.TakeStacks(),
              testing::AllOf(testing::SizeIs(4), testing::Each(Pair(testing::Lt(2), testing::_))));
}

TEST(EarlyStacks, AreNotTakenInAWaitThatIsUsualForTheJob) {
  SampledJob job(1, /*timeout=*/300);
  job.Run(11, {Blocks});
  job.Run(1, {Works});
  job.TakeStacks();
  job.Run(25, {Blocks});
  EXPECT_THAT(job.TakeStacks(), IsEmpty());
  job.Run(10, {Blocks});
  EXPECT_THAT(job.TakeStacks(), testing::SizeIs(1));
}

TEST(UsageLog, KeepsTheFirstSampleAndTheNewestInBoundedRoom) {
  daemon::UsageLog log;
  for (model::TimeNs time = 1; time <= 1000; ++time) log.Add({.time = time});
  const std::vector<model::Usage>& samples = log.samples();
  EXPECT_LE(samples.size(), 32);
  EXPECT_EQ(samples.front().time, 1);
  EXPECT_EQ(samples[samples.size() - 10].time, 991);
  EXPECT_TRUE(std::ranges::is_sorted(samples, {}, &model::Usage::time));
}

TEST(OomCounter, IsFoundInEitherVersionOfCgroups) {
  const ScratchDirectory root;
  WriteFile(root / "memory/slurm/job:7/memory.oom_control", "");
  WriteFile(root / "system.slice/memory.events", "");
  EXPECT_EQ(daemon::FindOomCounter("5:cpu:/\n4:blkio,memory:/slurm/job:7\n0::/", root.path()),
            root / "memory/slurm/job:7/memory.oom_control");
  EXPECT_EQ(daemon::FindOomCounter("0::/system.slice/job/task_0\n", root.path()),
            root / "system.slice/memory.events");
  EXPECT_EQ(daemon::FindOomCounter("0::/elsewhere\n", root.path()), std::nullopt);
  EXPECT_EQ(daemon::FindOomCounter("0::/../system.slice\n", root.path()), std::nullopt);
}

TEST(OomCounter, KnowsHowMuchATmpfsMayTakeBelowTheTightestLimit) {
  const ScratchDirectory root;
  WriteFile(root / "job/task/memory.max", "max\n");
  EXPECT_EQ(daemon::RoomInMemory(root / "job/task/memory.events"), UINT64_MAX);
  WriteFile(root / "job/memory.max", "4000\n");
  WriteFile(root / "job/memory.stat", "anon 1000\nfile 2900\nshmem 500\n");
  EXPECT_EQ(daemon::RoomInMemory(root / "job/task/memory.events"), 1500);
  WriteFile(root / "old/memory.limit_in_bytes", "4000\n");
  WriteFile(root / "old/memory.stat", "shmem 1\ntotal_rss 2800\ntotal_shmem 500\n");
  EXPECT_EQ(daemon::RoomInMemory(root / "old/memory.oom_control"), 0);
}

TEST(OomCounter, PutsEachNewKillDownToOneDeath) {
  for (const std::string before : {"oom_kill_disable 0\nunder_oom 0\n", "low 0\nmax 9\noom 4\n"}) {
    const ScratchDirectory folder;
    WriteFile(folder / "count", before + "oom_kill 3\n");
    daemon::OomCounter counter(folder / "count");
    const os::Clock::time_point now = os::Clock::now();
    EXPECT_FALSE(counter.TakeKill(now));
    WriteFile(folder / "count", before + "oom_kill 4\n");
    EXPECT_TRUE(counter.TakeKill(now));
    EXPECT_FALSE(counter.TakeKill(now));

    WriteFile(folder / "count", before + "oom_kill 5\n");
    counter.Poll(now + 1s);
    EXPECT_FALSE(counter.TakeKill(now + 60s)) << "that kill was of some other process";
  }
}

config::DumpSettings SettingsWith(const std::string& variable, const std::string& value) {
  model::Process process;
  process.facts["env." + variable] = value;
  return config::SettingsOf(process, {});
}

TEST(DumpSettings, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(SettingsWith("UCTRACE_STALL_TIMEOUT", "").stall_timeout, 300 * kSecond);
  EXPECT_EQ(SettingsWith("UCTRACE_STALL_TIMEOUT", "0").stall_timeout, 0);
  EXPECT_EQ(SettingsWith("UCTRACE_STALL_TIMEOUT", "0.25").stall_timeout, kSecond / 4);
  EXPECT_EQ(SettingsWith("UCTRACE_STALL_TIMEOUT", "2m").stall_timeout, 120 * kSecond);
  EXPECT_EQ(SettingsWith("UCTRACE_RECORD_NUM", "1000").record_num, 1000);
}

TEST(DumpSettings, ABadValueIsNamedAndPassedOver) {
  for (const char* value : {"9", "1001", "ten", "-5", "10x", "99999999999"}) {
    const config::DumpSettings settings = SettingsWith("UCTRACE_RECORD_NUM", value);
    EXPECT_EQ(settings.record_num, 10);
    EXPECT_THAT(settings.warnings,
                ElementsAre(HasSubstr("UCTRACE_RECORD_NUM='" + std::string(value) + "'")));
  }
}

}  // namespace
}  // namespace uctrace::test
