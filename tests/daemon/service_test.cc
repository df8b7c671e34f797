// uctraced as the node's service: its settings, limits and metrics. scripts/check-service has it
// under systemd.
#include <csignal>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class Service : public SettingsTest {
 protected:
  void Reload(const std::string& text, std::string_view expected = "reloaded the settings") {
    const size_t before = Count(daemon_->err(), expected);
    Configure(text);
    daemon_->Signal(SIGHUP);
    ASSERT_TRUE(WaitUntil([&] { return Count(daemon_->err(), expected) > before; }))
        << daemon_->err();
  }

  // Returns when the daemon has dealt with its end.
  pid_t RunToItsEnd(const Argv& steps, const CommandOptions& options = {}) {
    BackgroundCommand puppet(Preloaded(Puppet(steps)), options);
    puppet.Wait();
    AwaitText(*daemon_, "pid " + std::to_string(puppet.pid()) + " of uid 0 (");
    return puppet.pid();
  }

  static Outcome Scrape() {
    return RunCommand({"curl", "-sS", "--noproxy", "*", "http://127.0.0.1:9465/metrics"});
  }

  static void AwaitMetric(const std::string& line) {
    EXPECT_TRUE(WaitUntil([&] { return Count(Scrape().out, "\n" + line + "\n") > 0; })) << Scrape();
  }
};

TEST_F(Service, AFaultyFileIsNamedAndStopsTheDaemonButNoJob) {
  Configure("\nrecord_nun = 20\n");
  for (const Argv& flags : {Argv{}, Argv{"--check-config"}, Argv{"--service"}}) {
    const Outcome outcome = RunCommand(Concat({{DaemonPath(), "--work-path", work()}, flags}));
    EXPECT_EQ(outcome.exit_code, 78);
    EXPECT_THAT(outcome.err, HasSubstr("uctrace.toml:2: unknown key 'record_nun'"));
  }
  const Outcome job = RunCommand(Recorded(work(), Puppet({})));
  EXPECT_TRUE(job.ok());
  EXPECT_THAT(job.err, HasSubstr("uctrace.toml:2: "));
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
}

TEST_F(Service, AReloadReachesRunningJobsAndAFailedOneKeepsTheOldSettings) {
  Start("", {"--service"});
  BackgroundCommand waiter(Preloaded(Puppet({"ready", "receive"})));
  AwaitWatched(*daemon_, AwaitReady(waiter)[0]);
  Reload("stall_timeout = 1s\nexit_dumps = false\n");
  EXPECT_EQ(AwaitDumps(work(), "schedule", 1).at(0).dump.stall_timeout, 1'000'000'000);

  Reload("exit_dumps = true\nstall_timeout = soon\n", "keeping the old settings");
  EXPECT_THAT(daemon_->err(), HasSubstr("uctrace.toml:2: stall_timeout: 'soon'"));
  RunToItsEnd({"ucx"});
  daemon_->Signal(SIGKILL);
  daemon_->Wait();
  daemon_ = StartDaemon(work(), {"--service"});
  EXPECT_THAT(daemon_->err(), HasSubstr("using the last good settings"));
  RunToItsEnd({"ucx"});
  EXPECT_THAT(Dumps(work(), "exit"), IsEmpty());
}

TEST_F(Service, WithExitDumpsOffOnlyFailuresAndWhatWasDumpedBeforeAreWritten) {
  Start("exit_dumps = off");
  RunToItsEnd({});
  EXPECT_THAT(Dumps(work(), "exit"), IsEmpty());
  EXPECT_THAT(Segments(), IsEmpty());
  EXPECT_THAT(RunCommand(Recorded(work(), Puppet({}))).err, HasSubstr("`exit` dumps are off"));
  RunToItsEnd({"finalize", "exit=3"});
  RunToItsEnd({"exit=0"});
  RunToItsEnd({"error"});
  RunToItsEnd({}, {.env = {{"UCTRACE_EXIT_DUMPS", "1"}}});
  EXPECT_EQ(Dumps(work(), "exit").size(), 4);
}

TEST_F(Service, TheFileReachesRunAndAVariableComesFirst) {
  Configure("work_path = '" + work().string() + "'\nstall_timeout = 7\ndisable = true\n");
  const Argv run = Concat({{"run", "--"}, Puppet({})});
  EXPECT_THAT(Ctl(run).err, HasSubstr("nothing was recorded: the node's settings"));
  ASSERT_TRUE(Ctl(run, {.env = {{"UCTRACE_DISABLE", "0"}}}).ok());
  EXPECT_EQ(Dumps(work(), "exit").at(0).dump.stall_timeout, 7'000'000'000);
  EXPECT_THAT(Ctl({"diagnose"}).out, HasSubstr("Healthy"));
}

TEST_F(Service, HealthyJobsAreAgedBeforeAFailure) {
  Start("[aging.user]\nmax_jobs = 2\n");
  RunToItsEnd({"fault"});
  pid_t last = 0;
  for (int i = 0; i < 3; ++i) last = RunToItsEnd({});
  ASSERT_TRUE(WaitUntil([&] { return Count(daemon_->err(), "aging: removed job") == 2; }));
  EXPECT_EQ(Dumps(work(), "exit").at(0).dump.pid, last);
  EXPECT_EQ(Dumps(work(), "stackcore").size(), 1);
}

TEST_F(Service, APrivateDaemonAgesItsWorkPathBeforeItLeaves) {
  Configure("aging.user.max_jobs = 2");
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(RunCommand(Recorded(work(), Puppet({"ucx"}))).ok());
    ASSERT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  }
  EXPECT_EQ(Dumps(work(), "exit").size(), 2);
}

TEST_F(Service, AProcessBeyondTheLimitRunsOnAndIsWatchedOnceThereIsRoom) {
  Start("limits.user.max_processes = 1");
  BackgroundCommand first(Preloaded(Puppet({"ucx", "await=go"})));
  AwaitWatched(*daemon_, first.pid());
  BackgroundCommand second(Preloaded(Puppet({"ucx", "ready", "await=never"})));
  AwaitReady(second);
  AwaitText(*daemon_, "limit of 1 recorded process (limits.user.max_processes)");
  WriteFile("go", "");
  AwaitWatched(*daemon_, second.pid());
  second.Signal(SIGKILL);
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 1).at(0).dump.death->signal, SIGKILL);
}

TEST_F(Service, TheRateOfDumpsIsLimitedButNeverALastOne) {
  Start("limits.user.max_dumps_per_minute = 1");
  BackgroundCommand puppet(Preloaded(Puppet({"ucx", "ready", "await=never"})));
  AwaitReady(puppet);
  EXPECT_TRUE(Ctl({"dump"}).ok());
  const Outcome refused = Ctl({"dump"});
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.err, HasSubstr("limits.user.max_dumps_per_minute"));
  puppet.Signal(SIGKILL);
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 1).size(), 1);
}

TEST_F(Service, MetricsAreOffUntilTheyAreAskedFor) {
  Start("");
  EXPECT_THAT(RunCommand({"ss", "-Hltn"}).out, IsEmpty());
  const std::string metrics = "[metrics]\nlisten = '127.0.0.1:9465'\n";
  Reload(metrics);
  RunToItsEnd({"fault"});
  BackgroundCommand waiter(Preloaded(Puppet({"receive"})));
  ASSERT_TRUE(WaitUntil([] { return Count(Ctl({"ps"}).out, "in MPI_Recv") > 0; }));
  Reload("stall_timeout = 1\n" + metrics);  // Only now, or a slow start would be a stall too.
  AwaitMetric("uctrace_dumps_total{kind=\"schedule\"} 1");
  AwaitMetric("uctrace_dumps_total{kind=\"stackcore\"} 1");
  AwaitMetric("uctrace_dumps_total{kind=\"exit\"} 0");
  AwaitMetric("uctrace_processes 1");
  AwaitMetric("uctrace_stalled_jobs 1");
  uint64_t bytes = 0;
  for (const char* kind : {"schedule", "stackcore"}) {
    for (const auto& file : fs::directory_iterator(EventDirectories(work(), kind).at(0))) {
      bytes += file.file_size();
    }
  }
  AwaitMetric("uctrace_dump_bytes_total " + std::to_string(bytes));
  Reload("metrics.listen = '0.0.0.0:9465'");
  EXPECT_THAT(RunCommand({"ss", "-Hltn"}).out, HasSubstr("0.0.0.0:9465"));
  Reload("");
  EXPECT_FALSE(Scrape().ok());
}

TEST_F(Service, AfterSighupTheLogGoesOnInANewFile) {
  const BackgroundCommand daemon(
      {DaemonPath(), "--work-path", work(), "--verbose", "--log-file", "log"});
  const auto await = [](const char* file, std::string_view text) {
    return WaitUntil([&] { return fs::exists(file) && Count(ReadFile(file), text) > 0; });
  };
  ASSERT_TRUE(await("log", "listening at"));
  fs::rename("log", "log.1");
  RunCommand(Preloaded(Puppet({"ucx"})));
  ASSERT_TRUE(await("log.1", "wrote "));
  kill(daemon.pid(), SIGHUP);
  EXPECT_TRUE(await("log", "reloaded the settings"));
}

TEST_F(Service, ADaemonThatStartsLatePicksUpTheLivingAndTheDead) {
  RunCommand(Preloaded(Puppet({"fault"})));
  BackgroundCommand waiter(Preloaded(Puppet({"ready", "receive"})));
  AwaitReady(waiter);
  Start("stall_timeout = 1");
  const model::Process crashed = AwaitDumps(work(), "stackcore", 1).at(0);
  EXPECT_EQ(Places(crashed, crashed.dump.stacks.at(0)).at(0), PuppetPlace("fault"));
  EXPECT_EQ(crashed.dump.death->time, 0);
  const model::Process stalled = AwaitDumps(work(), "schedule", 1).at(0);
  EXPECT_THAT(Places(stalled, stalled.dump.stacks.at(0)),
              testing::Contains(PuppetPlace("receive")));
  EXPECT_THAT(Ps(), ElementsAre(Field(&PsRow::pid, waiter.pid())));
  waiter.Signal(SIGTERM);
  const model::Dump last = AwaitDumps(work(), "stackcore", 2).at(1).dump;
  EXPECT_EQ(last.death->signal, SIGTERM);
  EXPECT_NE(last.death->time, 0);
}

// MPICH's launcher kills the others within milliseconds, which only hang-ups can put in order.
TEST_F(Service, NoRankIsBlamedForAKillWhoseOrderWasNotSeen) {
  BackgroundCommand job(Mpich().Launch(2, Preloaded(Puppet({"ready", "await=never"}))));
  const std::vector<pid_t> ranks = AwaitReady(job, 2);
  Start("");
  for (const pid_t rank : ranks) AwaitWatched(*daemon_, rank);
  kill(ranks[1], SIGKILL);
  AwaitDumps(work(), "stackcore", 2);
  EXPECT_THAT(Ctl({"diagnose", work()}).out, HasSubstr("Which rank died first is not known"));
}

TEST_F(Service, NorIfTheJobLivedAndDiedWhileTheDaemonWasStopped) {
  Start("");
  daemon_->Signal(SIGSTOP);
  BackgroundCommand job(Mpich().Launch(3, Preloaded(Puppet({"ready", "await=never"}))));
  kill(AwaitReady(job, 3)[2], SIGKILL);
  job.Wait();
  daemon_->Signal(SIGCONT);
  AwaitDumps(work(), "stackcore", 3);
  EXPECT_THAT(Ctl({"diagnose", work()}).out, HasSubstr("Which rank died first is not known"));
}

TEST_F(Service, AJobThatHasEndedCostsNoOtherItsDump) {
  Start("aging.user.max_bytes = 150K\nmetrics.listen = '127.0.0.1:9465'");
  BackgroundCommand victim(Preloaded(Puppet({"ready", "await=go", "fault"})));
  AwaitReady(victim);
  ASSERT_TRUE(Ctl({"dump"}).ok());
  RunToItsEnd({"fill=20000"});
  AwaitMetric("uctrace_stored_jobs 2");
  WriteFile("go", "");
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 1).size(), 1);
}

TEST_F(Service, RunGoesOnWithARestartedDaemon) {
  Start("");
  BackgroundCommand run(Recorded(
      work(), Mpich().Launch(2, Puppet({"ready", "await=go", "0:receive", "await=end", "1:fault"})),
      {"--stall-timeout", "1"}));
  AwaitReady(run, 2);
  daemon_->Signal(SIGKILL);
  daemon_->Wait();
  Start("");
  ASSERT_TRUE(WaitUntil([&] { return Count(daemon_->err(), "watching pid") == 2; }));
  WriteFile("go", "");
  AwaitText(run, "has stalled so far");
  WriteFile("end", "");
  const Outcome outcome = run.Wait();
  EXPECT_THAT(outcome.err, HasSubstr(PuppetPlace("fault")));
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("the daemon ended")));
  EXPECT_EQ(Dumps(work(), "stackcore").size(), 2);
}

TEST_F(Service, UsersFindTheirOwnDumpsWithoutADaemonAndRootFindsAll) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  const Installation installed(scratch() / "prefix");
  Start("work_path = '" + work().string() + "'");
  fs::permissions(settings_file(), fs::perms::others_read, fs::perm_options::add);
  const auto ctl = [&](int uid, const Argv& words) {
    return RunCommand(AsUser(uid, Concat({{installed.ctl}, words})), {.env = {{"HOME", "/none"}}});
  };
  const Outcome crashed = ctl(kNobody, {"run", "--", installed.puppet, "fault"});
  EXPECT_THAT(crashed.err, testing::Not(HasSubstr("Permission denied")));
  EXPECT_EQ(Dumps(work() / "user-65534", "stackcore").size(), 1) << crashed;
  daemon_->Signal(SIGTERM);
  daemon_->Wait();
  EXPECT_THAT(ctl(kNobody, {"diagnose"}).out, HasSubstr(PuppetPlace("fault")));
  EXPECT_THAT(ctl(0, {"list"}).out, HasSubstr("puppet"));
  EXPECT_THAT(ctl(kNobody - 1, {"list"}).out, testing::Not(HasSubstr("puppet")));
  EXPECT_EQ(ctl(kNobody - 1, {"diagnose", work()}).exit_code, 1);
}

}  // namespace
}  // namespace uctrace::test
