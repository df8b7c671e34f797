// Aging as the daemon asks for it, with real helpers on real directories.
#include "store/retention/aging.h"
#include "tests/aging/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

aging::Request ForPlace(const fs::path& work, const config::Quota& quota) {
  return {.rules = {.user = quota},
          .places = {{work, {{geteuid(), getegid()}}}},
          .helper_program = DaemonPath()};
}

aging::Request ForNode(const fs::path& work, const config::Aging& rules) {
  return {.rules = rules, .node_work_path = work, .helper_program = DaemonPath()};
}

std::vector<std::string> Removed(const aging::Request& request) {
  const aging::Outcome outcome = aging::Age(request);
  EXPECT_THAT(outcome.problems, IsEmpty());
  std::vector<std::string> ids;
  for (const aging::Job& job : outcome.jobs) {
    if (job.cause != aging::Cause::kKept) ids.push_back(job.id);
  }
  return ids;
}

class Aging : public AgingTest {
 protected:
  std::string Script(const std::string& text) {
    const fs::path path = scratch() / "helper";
    WriteFile(path, "#!/bin/sh\n" + text + "\n");
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }
};

TEST_F(Aging, RemovesWholeJobsAndTheirTraceDirectories) {
  Record(work(), {"crash", 4, true});
  Record(work(), {.name = "old", .hours_ago = 3, .ranks = 5});
  Record(work(), {"new", 2});
  EXPECT_THAT(Removed(ForPlace(work(), {.max_jobs = 2})), ElementsAre("old"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("crash", "new"));
  EXPECT_EQ(std::distance(fs::directory_iterator(work() / "atrace"), {}), 4);
  EXPECT_THAT(Removed(ForPlace(scratch() / "absent", {.max_jobs = 1})), IsEmpty());
  EXPECT_FALSE(fs::exists(scratch() / "absent"));
}

TEST_F(Aging, AStallThatNeverEndedIsAFailureAndOneThatEndedWellIsNot) {
  const model::Dump stall{.reason = model::DumpReason::kStall};
  RankOf({.name = "node-went-down", .hours_ago = 3, .ranks = 1}, 0).Publish(work(), stall);
  const SegmentBuilder slow = RankOf({.name = "slow", .hours_ago = 2, .ranks = 1}, 0);
  slow.Publish(work(), stall);
  slow.Publish(work(), {.kind = model::DumpKind::kExit, .death = model::Death{.exit_code = 0}});
  EXPECT_THAT(Removed(ForPlace(work(), {.max_jobs = 1})), ElementsAre("slow"));
}

TEST_F(Aging, SparesTheJobsThatItIsToldOfAndThoseWithASegment) {
  for (const char* name : {"told", "running", "over"}) Record(work(), {name, 1});
  WriteFile("/dev/shm/uctrace." + std::to_string(geteuid()) + ".1000.1",
            RankOf({"running"}, 0).Image());
  WriteFile("/dev/shm/uctrace." + std::to_string(geteuid()) + ".1001.1", "garbage");
  aging::Request request = ForPlace(work(), {.max_bytes = 1});
  request.spared = {{geteuid(), "told"}, {geteuid() + 1, "over"}};
  EXPECT_THAT(Removed(request), ElementsAre("over"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("told", "running"));
}

TEST_F(Aging, OnAWorkPathThatNodesShareAJobStaysOrGoesWholeAndTheLimitsHoldForThePath) {
  // The last rank of each job is on another host than the first, and only that one crashes.
  for (const MadeUpJob& job : {MadeUpJob{"crash", 9, true}, {"old", 8}, {"new", 7}}) {
    for (int rank = 0; rank < 2; ++rank) {
      BeHost(rank == 0 ? "a" : "b");
      RecordRank(work(), job, rank);
    }
  }
  Record(work(), {"only-on-b", 6});
  BeHost("a");
  EXPECT_THAT(Removed(ForPlace(work(), {.max_jobs = 2})), ElementsAre("old", "new"));
  EXPECT_THAT(JobsIn(work()), ElementsAre("crash", "only-on-b"));
}

TEST_F(Aging, OnSuchAPathAJobWhoseOtherRanksMayYetFailIsSpared) {
  BeHost("a");
  RecordRank(work(), {"abandoned", 5}, 0);
  RecordRank(work(), {"running", 0}, 0);
  BeHost("b");
  EXPECT_THAT(Removed(ForPlace(work(), {.max_bytes = 1})), ElementsAre("abandoned"));
}

TEST_F(Aging, HostsTakeTurnsAtSuchAPath) {
  for (const char* host : {"a", "b"}) {
    BeHost(host);
    Record(work(), {host, 5});
  }
  aging::Request request = ForPlace(work(), {.max_bytes = 1});
  request.takes_turns = true;
  {
    const auto turn_of_b = store::AgingTurn::TryTake(work());
    BeHost("a");
    EXPECT_THAT(Removed(request), IsEmpty());
  }
  EXPECT_THAT(Removed(request), testing::SizeIs(2));
}

TEST_F(Aging, RemovesDumpsOfTheReleasedFormat) {
  fs::copy(UCTRACE_FIXTURES "/format-1.1", work(), fs::copy_options::recursive);
  const std::string released = JobsIn(work()).at(0);
  EXPECT_THAT(Removed(ForPlace(work(), {.max_bytes = 1})), IsEmpty()) << "the newest failure";
  Record(work(), {"crash", -24 * 365 * 5, true});
  EXPECT_THAT(Removed(ForPlace(work(), {.max_jobs = 1})), ElementsAre(released));
}

TEST_F(Aging, RemovesNothingThatUctraceDidNotWrite) {
  const fs::path elsewhere = Record(scratch() / "elsewhere", {"kept", 9});
  const fs::path annotated = Record(work(), {"annotated", 3});
  const fs::path linked = Record(work(), {"linked", 2});
  const fs::path traces = work() / "atrace";
  const fs::path files[] = {work() / "notes",
                            traces / "notes",
                            annotated.parent_path() / "notes",
                            annotated / "notes",
                            annotated / "plots/manifest.json",
                            traces / "trace_1_1_1/exit_event_1_1/manifest.json",
                            traces / "trace_1_1_1/exit_event_1_1/schedule_tracer_mpi.txt"};
  for (const fs::path& file : files) WriteFile(file, "{}");
  fs::copy(annotated, annotated.parent_path() / "saved");
  fs::remove(linked / "schedule_tracer_mpi.txt");
  const std::pair<fs::path, fs::path> links[] = {
      {linked / "schedule_tracer_mpi.txt", elsewhere / "schedule_tracer_mpi.txt"},
      {linked.parent_path() / "exit_event_2_2", elsewhere},
      {traces / "trace_2_2_2", elsewhere.parent_path()},
      {traces / ".staging_link", elsewhere}};
  for (const auto& [link, target] : links) fs::create_symlink(target, link);

  aging::Request request = ForPlace(work(), {.max_bytes = 1});
  EXPECT_THAT(Removed(request), ElementsAre("annotated", "linked"));
  for (const fs::path& file : files) EXPECT_EQ(ReadFile(file), "{}");
  for (const auto& [link, target] : links) EXPECT_TRUE(fs::exists(link)) << link;
  EXPECT_TRUE(store::LoadProcess(annotated.parent_path() / "saved", recorder::Parts::kTables));
  EXPECT_THAT(JobsIn(scratch() / "elsewhere"), ElementsAre("kept"));
  EXPECT_FALSE(fs::exists(annotated / "manifest.json"));
  EXPECT_THAT(JobsIn(annotated), IsEmpty());
}

TEST_F(Aging, ClearsAwayEmptyDirectoriesAndOldNotes) {
  const fs::path gone = Record(work(), {.name = "gone", .ranks = 1});
  const fs::path kept = Record(work(), {.name = "kept", .ranks = 1});
  fs::remove_all(gone);
  fs::create_directory(gone);
  for (const auto& note : fs::recursive_directory_iterator(work() / ".nodes")) {
    fs::last_write_time(note, fs::last_write_time(note) - std::chrono::hours(2));
  }
  EXPECT_THAT(Removed(ForPlace(work(), {})), IsEmpty());
  EXPECT_FALSE(fs::exists(gone.parent_path()));
  EXPECT_THAT(store::NotedTraces(work()), ElementsAre(kept.parent_path().filename()));
}

TEST_F(Aging, MakesRoomOnADiskThatIsFull) {
  fs::create_directory(work());
  Check(mount("tmpfs", work().c_str(), "tmpfs", 0, "size=1m"), "mount");
  Record(work(), {"old-crash", 5, true});
  Record(work(), {"crash", 4, true});
  Record(work(), {"healthy", 3});
  EXPECT_THROW(WriteFile(work() / "filler", std::string(1 << 20, 'x')), std::runtime_error);
  aging::Request request = ForNode(work(), {.min_free = 512 << 10});
  EXPECT_THAT(Removed(request), ElementsAre("healthy"));
  request.failure_waits = true;
  EXPECT_THAT(Removed(request), IsEmpty());  // A quarter of that cannot be had.
  request.rules.min_free = 256 << 10;
  EXPECT_THAT(Removed(request), ElementsAre("old-crash"));
  Record(work(), {"new-crash", 0, true});
  EXPECT_THAT(JobsIn(work()), ElementsAre("crash", "new-crash"));
}

TEST_F(Aging, AHelperThatHangsCostsOnlyItsOwnPlace) {
  aging::Request request = ForPlace(work() / "a", {.max_bytes = 1});
  request.places.push_back({work() / "b", request.places[0].owner});
  for (const aging::UserWorkPath& place : request.places) Record(place.work_path, {"job", 1});
  request.helper_program = Script("mkdir " + (scratch() / "first").native() +
                                  " && exec sleep 1000\nexec " + DaemonPath() + " \"$@\"");
  // Doubled until the helper that works has had its time, however busy the machine is.
  aging::Outcome outcome;
  for (request.timeout = std::chrono::seconds(1); outcome.problems.size() != 1;
       request.timeout *= 2) {
    ASSERT_LT(request.timeout, kDeadline);
    fs::remove(scratch() / "first");
    outcome = aging::Age(request);
    ASSERT_THAT(outcome.problems, testing::Not(IsEmpty()));
  }
  EXPECT_THAT(outcome.problems[0], HasSubstr("its helper did not answer in time"));
  const bool a_hung = outcome.problems[0].starts_with("cannot age " + (work() / "a").native());
  EXPECT_THAT(JobsIn(work() / (a_hung ? "b" : "a")), IsEmpty());
}

TEST_F(Aging, NamesAHelperThatFails) {
  const std::pair<const char*, const char*> cases[] = {
      {"kill -KILL $$", "was killed by SIGKILL"},
      {"echo nonsense >&3", "speaks another protocol"},
      {"exit 0", "exited with code 0"},
      {"printf MSG1zzzz >&3", "too long"}};
  for (const auto& [end, problem] : cases) {
    aging::Request request = ForPlace(work(), {});
    request.helper_program = Script(std::string("head -c 8 <&3\n") + end);
    EXPECT_THAT(aging::Age(request).problems, ElementsAre(HasSubstr(problem))) << end;
  }
}

using AgingOfUsers = AgingOfUsersTest;

TEST_F(AgingOfUsers, HoldsEachUserToTheirQuotaAndThenAllToTheNodes) {
  const fs::path alice = RecordAs(kAlice, {{"a1", 9, true}, {"a2", 7}, {"a3", 3}, {"a4", 2}});
  const fs::path bob = RecordAs(kBob, {{"b1", 8}, {"b2", 1}});
  aging::Request request = ForNode(work(), {.user = {.max_jobs = 3}, .node = {.max_jobs = 4}});
  for (const bool dry_run : {true, false}) {
    request.dry_run = dry_run;
    EXPECT_THAT(Removed(request), ElementsAre("b1", "a2"));
    EXPECT_EQ(JobsIn(work()).size(), dry_run ? 6 : 4);
  }
  EXPECT_THAT(JobsIn(alice), ElementsAre("a1", "a3", "a4"));
  EXPECT_THAT(JobsIn(bob), ElementsAre("b2"));
  EXPECT_EQ(RunCommand({"find", alice, "!", "-uid", std::to_string(kAlice)}).out, "");
}

TEST_F(AgingOfUsers, JobsThatCannotGoDoNotKeepANewFailureOffTheDisk) {
  fs::create_directory(work());
  Check(mount("tmpfs", work().c_str(), "tmpfs", 0, "size=1m"), "mount");
  const fs::path alice = RecordAs(kAlice, {{"running", 9}, {"locked", 8}, {"locked-too", 7}});
  ASSERT_TRUE(RunCommand({"chmod", "-R", "a-w", alice}).ok());
  RecordAs(kBob, {{"old", 2}, {"new", 1}});
  EXPECT_THROW(WriteFile(work() / "filler", std::string(1 << 20, 'x')), std::runtime_error);
  aging::Request request = ForNode(work(), {.min_free = 4096});
  request.spared = {{kAlice, "running"}};
  aging::Age(request);
  EXPECT_EQ(JobsIn(work()).size(), 5);
  request.failure_waits = true;
  EXPECT_THAT(aging::Age(request).problems, ElementsAre(HasSubstr("Permission denied")));
  EXPECT_THAT(JobsIn(work()), ElementsAre("running", "locked", "locked-too", "new"));
}

TEST_F(AgingOfUsers, AUsersLinkLeadsToNobodyElsesDumps) {
  const fs::path bob = RecordAs(kBob, {{"b", 1}});
  const fs::path alice = RecordAs(kAlice, {{"a", 1}});
  fs::remove_all(alice / "atrace");
  ASSERT_TRUE(RunCommand(As(kAlice, {"ln", "-s", bob / "atrace", alice / "atrace"})).ok());
  ASSERT_TRUE(RunCommand(As(kAlice, {"ln", "-s", bob, alice / "work"})).ok());
  aging::Request request = ForPlace(work(), {.max_bytes = 1});
  request.places = {{alice, {kAlice, kAlice}}, {alice / "work", {kAlice, kAlice}}};
  EXPECT_THAT(aging::Age(request).problems,
              ElementsAre(HasSubstr("is a symbolic link"), HasSubstr("Permission denied")));
  EXPECT_THAT(JobsIn(bob), ElementsAre("b"));
}

TEST_F(AgingOfUsers, JobsThatAUserLocksOrPostdatesCostNobodyElse) {
  const fs::path bob = RecordAs(kBob, {{"b1", 9}, {"b2", 8}});
  std::vector<MadeUpJob> many(6);
  for (int i = 0; i < std::ssize(many); ++i) many[i] = {"a" + std::to_string(i), -1000 - i, true};
  const fs::path alice = RecordAs(kAlice, many);
  for (const fs::path& crash : EventDirectories(alice, "stackcore")) {
    fs::permissions(crash.parent_path(), fs::perms::owner_write, fs::perm_options::remove);
  }
  const aging::Outcome outcome =
      aging::Age(ForNode(work(), {.user = {.max_jobs = 2}, .node = {.max_jobs = 4}}));
  EXPECT_THAT(outcome.problems,
              testing::AllOf(testing::SizeIs(4), testing::Each(HasSubstr("Permission denied"))));
  EXPECT_THAT(JobsIn(bob), ElementsAre("b1", "b2"));
  EXPECT_EQ(JobsIn(alice).size(), 6);
}

}  // namespace
}  // namespace uctrace::test
