// `uctrace-ctl run`: what the command sees, what the user sees, and the private daemon.
#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class RunAround : public IsolatedTest {
 protected:
  Outcome Shell(const std::string& script, const CommandOptions& options = {}) {
    return RunCommand(Recorded(work(), {"sh", "-c", script}), options);
  }
};

TEST_F(RunAround, EndsAsTheCommandEnded) {
  EXPECT_EQ(Shell("exit 0").exit_code, 0);
  EXPECT_EQ(Shell("exit 139").exit_code, 139);
  EXPECT_EQ(Shell("kill -SEGV $$").signal, SIGSEGV);
  EXPECT_EQ(Shell("kill -KILL $$").signal, SIGKILL);
  const Outcome missing = RunCommand(Recorded(work(), {"no-such-program"}));
  EXPECT_EQ(missing.exit_code, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run no-such-program: No such file"));
  EXPECT_EQ(RunCommand(Recorded(work(), {scratch()})).exit_code, 126);
}

TEST_F(RunAround, LeavesInputAndOutputAlone) {
  const Outcome outcome = Shell("cat", {.input = "to be\nread"});
  EXPECT_EQ(outcome.out, "to be\nread");
  EXPECT_THAT(outcome.err, HasSubstr("nothing was recorded"));
}

TEST_F(RunAround, HandsOnTheDescriptorsAndSignalSettingsThatItGot) {
  const Argv launcher = {"sh",
                         "-c",
                         R"(exec "$@" 7</dev/null <&-)",
                         "sh",
                         "env",
                         "--ignore-signal=CHLD,HUP",
                         "--block-signal=USR1"};
  // Only the first 32 signals: glibc sets the next as it pleases.
  const Argv signals = {"sed", "-En", R"(s/^(Sig(Blk|Ign):).{9}/\1/p)", "/proc/self/status"};
  for (const Argv& command : {Argv{"ls", "/proc/self/fd"}, signals}) {
    const Outcome recorded = RunCommand(Concat({launcher, Recorded(work(), command)}));
    EXPECT_TRUE(recorded.ok()) << recorded;
    EXPECT_NE(recorded.out, "");
    EXPECT_EQ(recorded.out, RunCommand(Concat({launcher, command})).out);
  }
}

TEST_F(RunAround, ASignalArrivesOnceWhetherSentToItOrToItsGroup) {
  BackgroundCommand run(Recorded(work(), {TestProgram("signal_counter")}));
  AwaitText(run, "ready");
  kill(run.pid(), SIGRTMIN);
  AwaitText(run, "signal");
  kill(-run.pid(), SIGRTMIN);
  kill(run.pid(), SIGRTMIN + 1);
  EXPECT_EQ(run.Wait().out, "ready\nsignal\nsignal\n");
}

TEST_F(RunAround, ItsTerminationEndsTheCommandWhichIsStillDumped) {
  size_t dumps = 0;
  for (const int signal : {SIGTERM, SIGKILL}) {
    BackgroundCommand run(Recorded(work(), Puppet({"ready", "await=never"})));
    AwaitReady(run);
    kill(run.pid(), signal);
    EXPECT_EQ(run.Wait().signal, signal);
    EXPECT_EQ(AwaitDumps(work(), "stackcore", ++dumps).size(), dumps);
    EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  }
}

TEST_F(RunAround, KeepsAnExistingPreloadAndNamesTheRun) {
  const Outcome outcome = Shell("echo $LD_PRELOAD; test -n \"$UCTRACE_RUN_ID\"",
                                {.env = {{"LD_PRELOAD", "libm.so.6"}}});
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(outcome.out, "libm.so.6:" + fs::canonical(AgentPath()).string() + "\n");
}

TEST_F(RunAround, WorksFromAnyPrefixAndThroughALink) {
  const Installation installed(scratch() / "my tools");
  fs::create_symlink(installed.ctl, "ctl");
  const Outcome outcome = RunCommand(
      {"./ctl", "run", "--work-path", "it's here", "--", "env", "-C", "/", installed.puppet});
  ASSERT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(Dumps("it's here", "exit").size(), 1);
  const std::string next = outcome.err.substr(outcome.err.find("next: ") + 6);
  EXPECT_THAT(RunCommand({"sh", "-c", next}).out, HasSubstr("MPI_Finalize")) << next;
}

TEST_F(RunAround, AnIncompleteInstallationDoesNotStopTheJob) {
  const Installation installed(scratch() / "prefix");
  for (const fs::path& part : {scratch() / "prefix/bin/uctraced", fs::path(installed.agent)}) {
    fs::remove(part);
    const Outcome outcome = RunCommand({installed.ctl, "run", "--", installed.puppet, "exit=3"});
    EXPECT_EQ(outcome.exit_code, 3);
    EXPECT_THAT(outcome.err, HasSubstr(part.string() + " is missing"));
  }
}

TEST_F(RunAround, NamesEachBadSettingOnceAndRecordsAllTheSame) {
  const Outcome outcome =
      RunCommand(Recorded(work(), Mpich().Launch(2, Puppet({})), {"--stall-timeout", "soon"}),
                 {.env = {{"UCTRACE_RECORD_NUM", "3"},
                          {"UCTRACE_BUFFER_SIZE", "lots"},
                          {"UCTRACE_SOCKET", scratch() / "nobody.sock"}}});
  EXPECT_TRUE(outcome.ok()) << outcome;
  for (const char* cause : {"--stall-timeout 'soon'", "UCTRACE_RECORD_NUM='3'",
                            "UCTRACE_BUFFER_SIZE='lots'", "nobody.sock: No such file"}) {
    EXPECT_EQ(Count(outcome.err, cause), 1) << cause << outcome;
  }
  EXPECT_EQ(Dumps(work(), "exit").size(), 2);
}

TEST_F(RunAround, AnUnwritableWorkPathLosesNoFailure) {
  ForbidSpilling();
  WriteFile("file", "");
  const Outcome outcome = RunCommand(Recorded("file/work", Puppet({"exit=3"})));
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("file/work: Not a directory"));
  EXPECT_THAT(outcome.err, HasSubstr("kept in /dev/shm"));
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  EXPECT_TRUE(Ctl({"dump", "--all", "--work-path", work()}).ok());
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
}

TEST_F(RunAround, WarnsOfRanksAndLayersThatWereNotRecorded) {
  const Argv puppet = Puppet({}, OpenMpi());
  const Argv job =
      Concat({{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"},
              {"--mca", "pml", "ob1", "--mca", "osc", "^ucx", "--mca", "btl", "self,vader"},
              {"-np", "1"},
              puppet,
              {":", "-np", "1", "env", "-u", "LD_PRELOAD"},
              puppet});
  const Outcome outcome = RunCommand(Recorded(work(), job));
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 of 2 was not recorded"));
  EXPECT_THAT(outcome.err, HasSubstr("no UCX layer was recorded"));
}

TEST_F(RunAround, UsesTheNodesDaemonIfThereIsOne) {
  const auto daemon = StartDaemon(scratch() / "service");
  BackgroundCommand run(Recorded(work(), Puppet({"ready", "await=go"})));
  AwaitWatched(*daemon, AwaitReady(run)[0]);
  EXPECT_THAT(Daemons(), testing::ElementsAre(daemon->pid()));
  WriteFile("go", "");
  EXPECT_THAT(run.Wait().err, HasSubstr("recorded job"));
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
}

TEST_F(RunAround, SurvivesTheDeathOfItsDaemonAndTellsTheStatusItself) {
  BackgroundCommand run(Recorded(work(), Puppet({"ready", "await=go", "_exit=9"})));
  AwaitReady(run);
  kill(Daemons().at(0), SIGKILL);
  ASSERT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  WriteFile("go", "");
  const Outcome outcome = run.Wait();
  EXPECT_EQ(outcome.exit_code, 9);
  EXPECT_THAT(outcome.err, HasSubstr("the daemon ended before the job"));
  EXPECT_EQ(Dumps(work(), "exit").at(0).dump.death->exit_code, 9);
}

TEST_F(RunAround, ItsDaemonDumpsAtOnceOnSigterm) {
  const BackgroundCommand run(Recorded(work(), Puppet({"ready", "await=never"})));
  AwaitReady(run);
  ASSERT_EQ(Ps().size(), 1);
  kill(Daemons().at(0), SIGTERM);
  EXPECT_EQ(AwaitDumps(work(), "schedule", 1).at(0).dump.reason, model::DumpReason::kShutdown);
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
}

TEST_F(RunAround, AProcessThatCannotReachTheDaemonIsDumpedAtTheEnd) {
  const Outcome outcome = Shell("UCTRACE_SOCKET=nobody.sock " + Puppet({})[0] + "; true");
  EXPECT_THAT(outcome.err, HasSubstr("recorded job"));
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
}

TEST_F(RunAround, ItsDaemonStaysForAProcessThatOutlivesTheCommand) {
  const Outcome outcome = Shell(Puppet({})[0] + " ready await=go >log 2>&1 &" +
                                "until grep -qs ready log; do sleep 0.05; done");
  EXPECT_THAT(outcome.err, HasSubstr("1 recorded process is still running"));
  WriteFile("go", "");
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).size(), 1);
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
}

TEST_F(RunAround, OfSeveralJobsItShowsThoseThatFailed) {
  const std::string job = "mpirun.mpich -np 1 " + Puppet({})[0];
  const Outcome outcome = Shell(job + "; " + job + " fault; " + job);
  EXPECT_THAT(outcome.err, HasSubstr("recorded 3 jobs, of which 1 failed"));
  EXPECT_EQ(Count(outcome.err, "recorded job"), 1);
  EXPECT_THAT(outcome.err, HasSubstr("killed by SIGSEGV"));
}

class RunFullNode : public IsolatedTest {
 protected:
  static constexpr size_t kProcesses = 128;
  static constexpr size_t kHalf = kProcesses / 2;

  // The second half starts once there is a file "go".
  Argv Job() {
    const std::string half = R"(for i in $(seq $0); do "$@" & done; )";
    return Recorded(work(),
                    {"sh", "-c", half + "until [ -e go ]; do sleep 0.05; done; " + half + "wait",
                     std::to_string(kHalf), Puppet({})[0], "ucx", "ready", "pause"});
  }

  // An agent does not wait for the daemon, and only a watched process's death gets an order.
  static bool AwaitWatching(size_t count) {
    return WaitUntil([&] {
      return static_cast<size_t>(std::ranges::count(Ps(), "running", &PsRow::state)) == count;
    });
  }

  // Returns the places in the order of deaths, where they are known.
  std::set<uint64_t> ExpectAllOnDisk(BackgroundCommand& run) {
    const Outcome outcome = run.Wait();
    EXPECT_THAT(Segments(), IsEmpty());
    EXPECT_THAT(outcome.err, HasSubstr("puppet, 128 processes, killed by SIGKILL"));
    const std::vector<model::Process> dumps = Dumps(work(), "stackcore");
    EXPECT_EQ(dumps.size(), kProcesses);
    std::set<uint64_t> orders;
    for (const model::Process& process : dumps) orders.insert(process.dump.death->order);
    orders.erase(0);
    return orders;
  }
};

TEST_F(RunFullNode, ThatDiesAtOnceIsOnDiskWhenItEnds) {
  WriteFile("go", "");
  BackgroundCommand run(Job());
  const std::vector<pid_t> pids = AwaitReady(run, kProcesses);
  ASSERT_TRUE(AwaitWatching(kProcesses));
  for (const pid_t pid : pids) kill(pid, SIGKILL);
  EXPECT_EQ(ExpectAllOnDisk(run).size(), kProcesses);
}

TEST_F(RunFullNode, SoAreThoseThatDiedBeforeTheDaemonReadTheirRegistration) {
  BackgroundCommand run(Job());
  AwaitReady(run, kHalf);
  ASSERT_TRUE(AwaitWatching(kHalf));
  const pid_t daemon = Daemons().at(0);
  kill(daemon, SIGSTOP);
  WriteFile("go", "");
  const std::vector<pid_t> pids = AwaitReady(run, kProcesses);
  for (const pid_t pid : pids) kill(pid, SIGKILL);
  EXPECT_TRUE(WaitUntil(
      [&] { return std::ranges::none_of(pids, [](pid_t pid) { return kill(pid, 0) == 0; }); }));
  kill(daemon, SIGCONT);
  EXPECT_EQ(ExpectAllOnDisk(run).size(), kHalf);
}

// The daemon would stand still each time, and not see the deaths of that moment in order.
TEST_F(RunFullNode, DoesNotMakeTheDaemonsTableOfDescriptorsGrow) {
  const BackgroundCommand run(Job());
  AwaitReady(run, kHalf);
  ASSERT_TRUE(AwaitWatching(kHalf));
  const fs::path status = "/proc/" + std::to_string(Daemons().at(0)) + "/status";
  const auto slots = [&] {
    const std::string text = ReadFile(status);
    return std::stoul(text.substr(text.find("FDSize:") + std::strlen("FDSize:")));
  };
  const uint64_t before = slots();
  WriteFile("go", "");
  ASSERT_TRUE(AwaitWatching(kProcesses));
  EXPECT_EQ(slots(), before);
}

class RunVerdict : public MpiTest {};
INSTANTIATE_FOR_EACH_MPI(RunVerdict);

TEST_P(RunVerdict, NamesTheRankAndLineThatEndedTheJob) {
  for (const auto& [step, verdict] : {std::pair<std::string, std::string>{"fault", "Crash"},
                                      {"fatal", "MPI error"},
                                      {"abort", "Early exit"}}) {
    const Argv job = mpi().Launch(2, Puppet({"barrier", "1:" + step + "=5", "receive"}, mpi()));
    const Outcome outcome = RunCommand(Recorded(work(), job));
    EXPECT_FALSE(outcome.ok());
    EXPECT_EQ(outcome.out.find(verdict), std::string::npos);
    EXPECT_THAT(outcome.err,
                testing::ContainsRegex("uctrace: " + verdict +
                                       ": [^\n]*rank 1[^\n]*\nuctrace:   rank 1 [^\n]*" +
                                       PuppetPlace(step)));
  }
}

class RunInside : public MpiTest {
 protected:
  Argv Job(const Argv& steps) {
    return RecordedJob(work(), mpi(), Placement::kInside, 3, Puppet(steps, mpi()));
  }
};
INSTANTIATE_FOR_EACH_MPI(RunInside);

TEST_P(RunInside, TheRanksShareOneDetachedDaemonAndOneSummary) {
  BackgroundCommand job(Job({"ready", "await=go"}));
  AwaitReady(job, 3);
  ASSERT_EQ(Daemons().size(), 1);
  const fs::path daemon = "/proc/" + std::to_string(Daemons()[0]);
  EXPECT_NE(getsid(Daemons()[0]), getsid(job.pid()));
  EXPECT_THAT(ReadFile(daemon / "status"), HasSubstr("PPid:\t1\n"));
  for (const auto& fd : fs::directory_iterator(daemon / "fd")) {
    std::error_code closed;
    EXPECT_THAT(fs::read_symlink(fd, closed).string(), Not(HasSubstr("pipe:")));
  }
  WriteFile("go", "");
  const Outcome outcome = job.Wait();
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(Dumps(work(), "exit").size(), 3);
  EXPECT_EQ(Count(outcome.err, "uctrace:"), 2) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("puppet, 3 ranks, exited with code 0"));
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty(); }));
}

TEST_P(RunInside, TheDaemonOutlivesTheLaunchersCleanUp) {
  const Outcome outcome = RunCommand(Job({"barrier", "1:fault", "await=never"}));
  EXPECT_FALSE(outcome.ok());
  EXPECT_EQ(Count(outcome.err, "recorded job"), 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 killed by SIGSEGV"));
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("uctrace: Crash: rank 1 [^\n]*\nuctrace:   rank 1 [^\n]*" +
                                     PuppetPlace("fault")));
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 3).at(1).dump.death->order, 1);
  EXPECT_TRUE(WaitUntil([] { return Daemons().empty() && Segments().empty(); }));
}

TEST_P(RunInside, AReadingCommandWaitsForTheDumpsThatTheLauncherDidNot) {
  BackgroundCommand job(Job({"ready", "await=never"}));
  const std::vector<pid_t> pids = AwaitReady(job, 3);
  ASSERT_EQ(Ps().size(), 3);
  const pid_t daemon = Daemons().at(0);
  kill(daemon, SIGSTOP);
  for (const pid_t pid : pids) kill(-getpgid(pid), SIGKILL);
  job.Wait();
  for (const pid_t pid : pids) ASSERT_TRUE(WaitUntil([&] { return kill(pid, 0) != 0; }));
  kill(daemon, SIGCONT);
  EXPECT_EQ(Count(Ctl({"list", work(), "--format", "json"}).out, "stackcore_event"), 3);
}

}  // namespace
}  // namespace uctrace::test
