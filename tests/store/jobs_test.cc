// Finding dumps, and telling which belong to one job.
#include <gmock/gmock.h>

#include <csignal>

#include "store/store.h"
#include "tests/support/files.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using model::DumpKind;
using store::DumpEntry;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr model::TimeNs kSecond = 1'000'000'000;

// A rank that started at this second and exited five seconds later.
DumpEntry Exited(const std::string& key, int32_t rank, int second, const std::string& name = "") {
  const model::TimeNs end = (second + 5) * kSecond;
  return {.kind = DumpKind::kExit,
          .time = end,
          .start_time = second * kSecond,
          .host = "node",
          .pid = 100 * second + rank,
          .rank = rank,
          .mpi_phase = MpiPhase::kFinalized,
          .death = model::Death{.exit_code = 0, .time = end},
          .job_key = key,
          .job_name = name,
          .world_size = 2};
}

std::vector<size_t> DumpsPerJob(const std::vector<DumpEntry>& dumps) {
  std::vector<size_t> sizes;
  for (const store::JobEntry& job : store::GroupIntoJobs(dumps)) sizes.push_back(job.dumps.size());
  return sizes;
}

std::string Found(const std::vector<DumpEntry>& dumps, const std::string& id) {
  const store::Catalog catalog{store::GroupIntoJobs(dumps)};
  const Result<const store::JobEntry*> job = store::FindJob(catalog, id);
  return job ? (*job)->key : job.error().message;
}

TEST(Jobs, ThatRunSideBySideAreToldApartByTheirKeys) {
  EXPECT_THAT(DumpsPerJob({Exited("b", 0, 2), Exited("a", 0, 1), Exited("a", 1, 3)}),
              ElementsAre(2, 1));
}

TEST(Jobs, WithOneKeyAreToldApartByARepeatedRankOrByHoursBetweenThem) {
  const std::vector<DumpEntry> twice = {Exited("a", 0, 1), Exited("a", 1, 1), Exited("a", 1, 10),
                                        Exited("a", 0, 11)};
  EXPECT_THAT(DumpsPerJob(twice), ElementsAre(2, 2));
  const std::vector<store::JobEntry> jobs = store::GroupIntoJobs(twice);
  EXPECT_NE(jobs.at(1).id, jobs.at(0).id);
  EXPECT_THAT(store::FindJob({jobs}, jobs[0].id.substr(0, 8)).error().message,
              testing::HasSubstr("ambiguous"));
  EXPECT_THAT(DumpsPerJob({Exited("a", 0, 1), Exited("a", 1, 10000)}), ElementsAre(1, 1));
}

TEST(Jobs, WithOneKeyAreToldApartByTheirSizeOrByARankThatHadFinalized) {
  std::vector<DumpEntry> dumps = {Exited("a", 0, 1), Exited("a", 1, 100)};
  for (DumpEntry& dump : dumps) {
    dump.launcher = "hydra";
    dump.world_size = 2;
  }
  EXPECT_THAT(DumpsPerJob(dumps), ElementsAre(1, 1));
  dumps[1].host = "another";
  EXPECT_THAT(DumpsPerJob(dumps), ElementsAre(2));
  dumps[1].world_size = 4;
  EXPECT_THAT(DumpsPerJob(dumps), ElementsAre(1, 1));
}

TEST(Jobs, IncludeAHelperThatInheritedARanksNumber) {
  DumpEntry helper = Exited("a", 0, 2);
  helper.mpi_phase = MpiPhase::kNotStarted;
  EXPECT_THAT(DumpsPerJob({Exited("a", 0, 1), helper, Exited("a", 1, 3)}), ElementsAre(3));
}

TEST(Jobs, KeepTheirIdOnEveryNode) {
  EXPECT_EQ(store::GroupIntoJobs({Exited("a", 0, 1)}).at(0).id,
            store::GroupIntoJobs({Exited("a", 1, 2), Exited("b", 0, 3)}).at(0).id);
}

TEST(Jobs, AreFoundByIdStepOrAbbreviation) {
  const std::vector<DumpEntry> dumps = {Exited("first step", 0, 1, "4711.0"),
                                        Exited("second step", 0, 2, "4711.1"),
                                        Exited("plain", 0, 3)};
  EXPECT_EQ(Found(dumps, ""), "plain");
  EXPECT_EQ(Found(dumps, "4711.0"), "first step");
  EXPECT_EQ(Found(dumps, "4711"), "second step");
  EXPECT_EQ(Found(dumps, store::GroupIntoJobs(dumps).back().id.substr(0, 3)), "plain");
  EXPECT_THAT(Found(dumps, "471"), testing::MatchesRegex("no job '471'.*, 4711.1, 4711.0"));
  EXPECT_THAT(Found(dumps, "\x1b"), HasSubstr("'\\x1b'"));
  EXPECT_EQ(Found({}, ""), "no recorded job was found");
}

DumpEntry Killed(const std::string& key, int second, const std::string& name) {
  DumpEntry dump = Exited(key, 0, second, name);
  dump.death = model::Death{.signal = SIGKILL, .time = dump.time};
  return dump;
}

TEST(Jobs, OfSlurmAreFoundByTheirNewestStepThatHasNotEndedWell) {
  std::vector<DumpEntry> dumps = {Killed("first", 1, "7.0"), Killed("second", 2, "7.1"),
                                  Exited("third", 0, 3, "7.2"), Exited("mpirun", 0, 4, "7")};
  EXPECT_EQ(Found(dumps, "7"), "second");
  for (const store::JobEntry& job : store::GroupIntoJobs(dumps)) {
    EXPECT_EQ(Found(dumps, job.id), job.key);
  }
  dumps.push_back(Exited("running", 0, 5, "7.3"));
  dumps.back().death.reset();
  EXPECT_EQ(Found(dumps, "7"), "running");
  dumps.push_back(Exited("running", 0, 5, "7.3"));
  ++dumps.back().time;
  EXPECT_EQ(Found(dumps, "7"), "second");
}

TEST(Jobs, OfSlurmAreFoundByArrayTaskOrOwnNumber) {
  const std::vector<DumpEntry> dumps = {Killed("task 1", 1, "7_1.0 8.0"),
                                        Exited("task 10", 0, 2, "7_10.0 7.0")};
  EXPECT_EQ(store::GroupIntoJobs(dumps).at(0).id, "7_1.0");
  for (const char* id : {"7", "7_1", "7_1.0", "8", "8.0"}) EXPECT_EQ(Found(dumps, id), "task 1");
  for (const char* id : {"7_10", "7.0"}) EXPECT_EQ(Found(dumps, id), "task 10");
  EXPECT_THAT(Found(dumps, "7_2"), HasSubstr("no job"));
}

TEST(Jobs, ThatSlurmRequeuedAreFoundByTheirLastAttempt) {
  const std::vector<DumpEntry> dumps = {Killed("preempted", 1, "7.0"),
                                        Exited("again", 0, 20, "7.0 restart=1")};
  EXPECT_EQ(Found(dumps, "7"), "again");
  EXPECT_EQ(Found(dumps, "7.0"), "again");
  EXPECT_EQ(Found(dumps, store::GroupIntoJobs(dumps).at(0).id), "preempted");
}

TEST(Scanning, TakesAWorkPathOrAnyDirectoryAboveOrBelowIt) {
  const ScratchDirectory root;
  const fs::path work = root / "node0/user";
  SampleRank(1).Publish(work);
  const fs::path event = SampleRank(0).Publish(work);
  const auto dumps = [](const std::vector<fs::path>& paths) {
    return store::Scan(paths)->jobs.at(0).dumps.size();
  };
  EXPECT_EQ(dumps({root.path()}), 2);
  EXPECT_EQ(dumps({work}), 2);
  EXPECT_EQ(dumps({work / "atrace/"}), 2);
  EXPECT_EQ(dumps({event.parent_path()}), 1);
  EXPECT_EQ(dumps({event / ""}), 1);
  EXPECT_EQ(dumps({work, event, root / "absent"}), 2);
  fs::rename(event, root / "renamed");
  EXPECT_EQ(dumps({root / "renamed"}), 1);
  EXPECT_THAT(store::Scan({root / "absent"}).error().message, HasSubstr("absent: No such file"));
}

TEST(Loading, TakesADeathBeforeAnyOtherDumpAndKeepsTheStacksOfAnEarlierStall) {
  const ScratchDirectory work;
  constexpr model::TimeNs kStart = SegmentBuilder::kStartTime;
  const SegmentBuilder rank = SampleRank();
  rank.Publish(work.path(), {.time = kStart + 1 * kSecond, .stacks = {{1}}});
  rank.Publish(work.path(), {.time = kStart + 2 * kSecond, .stacks = {{2}}});
  rank.Publish(work.path(), {.time = kStart + 4 * kSecond});
  rank.Publish(work.path(), {.kind = DumpKind::kStackcore,
                             .time = kStart + 3 * kSecond,
                             .death = model::Death{.signal = SIGKILL}});
  const auto job = store::LoadJob(store::Scan({work.path()})->jobs.at(0), {.earlier = true});
  ASSERT_EQ(job->processes.size(), 1);
  EXPECT_EQ(job->world_size, 2);
  EXPECT_EQ(job->processes[0].dump.kind, DumpKind::kStackcore);
  EXPECT_EQ(job->earlier.at(0).value().dump.stacks.at(0).tid, 2);
  // Nobody saw when it died, so its wait is known only up to its fault.
  const model::Event call = job->processes[0].threads.at(0).call.value();
  EXPECT_EQ(call.time + call.duration, job->processes[0].fault.value().time);
}

TEST(Loading, PutsRanksInOrderAndGivesThemOneTableOfOps) {
  const ScratchDirectory work;
  for (int rank = 19; rank >= 0; --rank) SampleRank(rank, 20).Publish(work.path());
  const auto job = store::LoadJob(store::Scan({work.path()})->jobs.at(0), {});
  ASSERT_EQ(job->processes.size(), 20);
  for (int rank = 0; rank < 20; ++rank) {
    EXPECT_EQ(job->processes[rank].rank, rank);
    EXPECT_EQ(job->processes[rank].ops, job->processes[0].ops);
  }
}

}  // namespace
}  // namespace uctrace::test
