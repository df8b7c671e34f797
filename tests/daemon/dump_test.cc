// `ps` and `dump`, and the reading commands on a living job.
#include <csignal>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class Dump : public IsolatedTest {};

std::vector<std::string> Calls() {
  std::vector<std::string> calls;
  for (const PsRow& row : Ps()) calls.push_back(row.call);
  return calls;
}

TEST_F(Dump, PsFindsPrivateDaemonsAndShowsEachRanksCall) {
  EXPECT_THAT(Ctl({"ps"}).out, HasSubstr("No recorded process"));
  const Argv steps = {"barrier", "0:receive", "1:poll", "await=never"};
  const BackgroundCommand job(Recorded(work(), Mpich().Launch(3, Puppet(steps))));
  const std::vector<std::string> expected = {"in MPI_Recv", "polling MPI_Test",
                                             "after MPI_Barrier"};
  EXPECT_TRUE(WaitUntil([&] { return Calls() == expected; })) << Ctl({"ps"});
  EXPECT_THAT(Ctl({"ps"}).out, testing::ContainsRegex("0 +[0-9]+ .*puppet +running +in MPI_Recv"));
}

TEST_F(Dump, SelectsAJobAProcessTheNewestOrAll) {
  const Argv job = Mpich().Launch(2, Puppet({"ready", "await=never"}));
  const BackgroundCommand older(Recorded("older", job));
  const std::vector<pid_t> pids = AwaitReady(older, 2);
  const BackgroundCommand newer(Recorded("newer", job));
  AwaitReady(newer, 2);
  const auto counts_after = [](const Argv& selection) {
    const Outcome outcome = Ctl(Concat({{"dump"}, selection}));
    EXPECT_TRUE(outcome.ok()) << outcome;
    return std::pair<int, int>(EventDirectories("older", "schedule").size(),
                               EventDirectories("newer", "schedule").size());
  };
  EXPECT_EQ(counts_after({"--pid", std::to_string(pids[1])}), std::pair(1, 0));
  EXPECT_EQ(Dumps("older", "schedule").at(0).rank, 1);
  EXPECT_EQ(counts_after({}), std::pair(1, 2));
  EXPECT_EQ(counts_after({"--job", Ps().at(0).job}), std::pair(3, 2));
  EXPECT_EQ(counts_after({"--all"}), std::pair(5, 4));
  EXPECT_THAT(Ctl({"dump", "--job", "nonesuch"}).err, HasSubstr("no job 'nonesuch'"));
}

TEST_F(Dump, SaysWhatIsWrongWithASelection) {
  EXPECT_EQ(Ctl({"dump", "--all", "--pid", "5"}).exit_code, 2);
  EXPECT_THAT(Ctl({"dump", "--pid", "-3"}).err, HasSubstr("not a process id"));
  EXPECT_EQ(Ctl({"dump", "--pid", "1"}).exit_code, 1);
  EXPECT_THAT(Ctl({"dump"}).err, HasSubstr("nothing to dump"));
  EXPECT_TRUE(Ctl({"dump", "--all"}).ok());
}

TEST_F(Dump, AStoppedProcessIsDumpedAndStaysStopped) {
  const BackgroundCommand job(Recorded(work(), Puppet({"ready", "receive"})));
  const pid_t pid = AwaitReady(job)[0];
  ASSERT_TRUE(WaitUntil([] { return Calls().at(0) == "in MPI_Recv"; }));
  const auto is_stopped = [&] {
    return Count(ReadFile("/proc/" + std::to_string(pid) + "/stat"), ") T ") == 1;
  };
  kill(pid, SIGSTOP);
  ASSERT_TRUE(WaitUntil(is_stopped));
  ASSERT_TRUE(Ctl({"dump"}).ok());
  const model::Process process = Dumps(work(), "schedule").at(0);
  EXPECT_EQ(process.dump.reason, model::DumpReason::kRequested);
  EXPECT_THAT(Places(process, process.dump.stacks.at(0)), Contains(PuppetPlace("receive")));
  EXPECT_TRUE(WaitUntil(is_stopped));
}

TEST_F(Dump, OldDumpsAgeButTheFirstStays) {
  const BackgroundCommand job(Recorded(work(), Puppet({"ucx", "ready", "pause"})),
                              {.env = {{"UCTRACE_RECORD_NUM", "11"}}});
  AwaitReady(job);
  ASSERT_TRUE(Ctl({"dump"}).ok());
  const fs::path first = EventDirectories(work(), "schedule").at(0);
  for (int i = 0; i < 12; ++i) ASSERT_TRUE(Ctl({"dump"}).ok()) << job.err();
  const std::vector<fs::path> left = EventDirectories(work(), "schedule");
  EXPECT_EQ(left.size(), 11);
  EXPECT_EQ(left.at(0), first);
}

TEST_F(Dump, GoesOnWithoutStacksWherePtraceIsDenied) {
  const Installation installed(scratch() / "prefix");
  const bool root = CanBecomeOthers();  // Root may trace anything.
  const auto as_user = [&](const Argv& command) {
    return root ? AsUser(kNobody, command) : command;
  };
  const fs::path path = root ? MakeFolderOf(kNobody, work()) : work();
  const BackgroundCommand job(as_user({installed.ctl, "run", "--work-path", path, "--",
                                       installed.puppet, "undumpable", "ready", "await=never"}));
  AwaitReady(job);
  const Outcome outcome = RunCommand(as_user({installed.ctl, "dump"}));
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("no stacks: ptrace is denied"));
  const model::Dump dump = Dumps(path, "schedule").at(0).dump;
  EXPECT_THAT(dump.stacks, IsEmpty());
  EXPECT_THAT(dump.notes, Contains("no stacks: ptrace is denied"));
}

TEST_F(Dump, ReadsAProcessThatNoDaemonWatches) {
  const BackgroundCommand puppet(Preloaded(Puppet({"ready", "await=never"})));
  AwaitReady(puppet);
  EXPECT_THAT(Ps(), ElementsAre(Field(&PsRow::state, "unwatched")));
  ASSERT_TRUE(Ctl({"dump"}).ok());
  const model::Process process = Dumps(scratch() / "home/uctrace", "schedule").at(0);
  EXPECT_EQ(process.dump.pid, puppet.pid());
  EXPECT_THAT(process.dump.stacks, testing::Not(IsEmpty()));
  EXPECT_EQ(Segments().size(), 1);
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
}

TEST_F(Dump, SavesOrphansAndThenRemovesThem) {
  setenv("UCTRACE_WORK_PATH", work().c_str(), 1);
  RunCommand(Preloaded(Puppet({"exit=3"})));
  RunCommand(Preloaded(Puppet({"fault"})));
  unsetenv("UCTRACE_WORK_PATH");
  EXPECT_THAT(Ps(),
              ElementsAre(Field(&PsRow::state, "orphaned"), Field(&PsRow::state, "orphaned")));
  const Outcome outcome = Ctl({"dump"});
  ASSERT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(Segments(), IsEmpty());
  EXPECT_EQ(Dumps(work(), "exit").at(0).dump.death->exit_code, 3);
  const model::Process crashed = Dumps(work(), "stackcore").at(0);
  EXPECT_EQ(Places(crashed, crashed.dump.stacks.at(0)).at(0), PuppetPlace("fault"));
  EXPECT_EQ(crashed.dump.death->time, 0);
}

TEST_F(Dump, AnUnreadableSegmentIsNamedAndKeptBesideAGoodOne) {
  RunCommand(Preloaded(Puppet({"ucx"})));
  const std::string garbage = "/dev/shm/uctrace." + std::to_string(geteuid()) + ".1.2";
  WriteFile(garbage, std::string(4096, 'x'));
  const Outcome outcome = Ctl({"dump", "--all", "--work-path", work()});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr(garbage + ": not dumped: not a uctrace segment"));
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
  EXPECT_THAT(Segments(), ElementsAre(garbage));
}

TEST_F(Dump, DiagnoseTellsALivingJobThatWorksFromOneThatHangs) {
  const Argv steps = {"ready", "work=go", "receive"};
  const BackgroundCommand job(Recorded(work(), Mpich().Launch(2, Puppet(steps))));
  AwaitReady(job, 2);
  EXPECT_THAT(Ctl({"diagnose"}).out, HasSubstr("\nHealthy: "));
  WriteFile("go", "");
  ASSERT_TRUE(WaitUntil([] { return Calls() == std::vector<std::string>(2, "in MPI_Recv"); }));
  std::string answer;
  EXPECT_TRUE(WaitUntil([&] {  // A wait that has only just begun proves nothing.
    answer = Ctl({"diagnose"}).out;
    return Count(answer, "\nDeadlock: ranks 0 and 1 ") == 1;
  })) << answer;
  EXPECT_THAT(answer, HasSubstr(PuppetPlace("receive")));
}

TEST_F(Dump, ReadingCommandsAnswerForALivingJob) {
  const BackgroundCommand job(Recorded(work(), Puppet({"ready", "receive"})));
  AwaitReady(job);
  ASSERT_TRUE(WaitUntil([] { return Calls().at(0) == "in MPI_Recv"; }));
  EXPECT_THAT(Ctl({"list"}).out, testing::ContainsRegex(Ps().at(0).job + ".*puppet.*running"));
  EXPECT_THAT(Dumps(work(), "schedule"), IsEmpty());
  size_t dumps = 0;
  for (const Argv& command :
       {Argv{"stack"}, {"events"}, {"stats"}, {"diagnose"}, {"diagnose", work()}}) {
    const Outcome outcome = Ctl(command);
    EXPECT_TRUE(outcome.ok()) << outcome;
    EXPECT_THAT(outcome.out, HasSubstr(", running\n"));
    EXPECT_EQ(EventDirectories(work(), "schedule").size(), ++dumps);
  }
  EXPECT_THAT(Ctl({"stack", work()}).out, HasSubstr(PuppetPlace("receive")));
  EXPECT_EQ(EventDirectories(work(), "schedule").size(), dumps + 1);
}

}  // namespace
}  // namespace uctrace::test
