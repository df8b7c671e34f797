// Ordinary conditions under which no job may be harmed, no record lost, and no job taken for
// another.
#include <sys/mount.h>

#include <csignal>

#include "store/store.h"
#include "tests/daemon/fixture.h"
#include "tests/support/ask.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// A number of /proc/PID/status. Sizes are in KiB.
int64_t StatusOf(pid_t pid, const std::string& name) {
  const std::string text = ReadFile("/proc/" + std::to_string(pid) + "/status");
  return std::stoll(text.substr(text.find("\n" + name + ":") + name.size() + 2));
}

Argv Limited(const std::string& limits, const Argv& command) {
  return Concat({{"bash", "-c", "ulimit " + limits + R"( && exec "$@")", "bash"}, command});
}

class Promises : public SettingsTest {
 protected:
  ~Promises() override { umount2(disk().c_str(), MNT_DETACH); }

  fs::path disk() const { return scratch() / "disk"; }
  void MountDisk(unsigned long flags, const char* options) const {
    fs::create_directory(disk());
    Check(mount("tmpfs", disk().c_str(), "tmpfs", flags, options), "mount");
  }

  static Argv Job(const Argv& steps, int ranks = 2) { return Mpich().Launch(ranks, Puppet(steps)); }
  static Argv Crash() { return Job({"barrier", "1:fault", "pause"}); }

  static std::string Verdict(const Argv& where) {
    return Ask(Concat({{"diagnose"}, where})).at("verdict");
  }

  // As Slurm does with a step's cgroup: the daemon learns of no death.
  static void KillWithItsDaemon(BackgroundCommand& job, const std::vector<pid_t>& ranks) {
    kill(job.pid(), SIGSTOP);
    for (const pid_t daemon : Daemons()) kill(daemon, SIGKILL);
    ASSERT_TRUE(WaitUntil([] { return Daemons().empty(); }));
    for (const pid_t rank : ranks) kill(rank, SIGKILL);
    job.Signal(SIGKILL);
    job.Wait();
    ASSERT_TRUE(WaitUntil([] { return ProcessesNamed("puppet").empty(); }));
  }
};

// ---- Never harm a job ----

TEST_F(Promises, RunRecordsUnderAHugeStackAndLittleAddressSpace) {
  const Outcome outcome =
      RunCommand(Limited("-s 1048576 -v 4194304", Recorded(work(), Puppet({"ucx", "exit=3"}))));
  EXPECT_EQ(outcome.exit_code, 3) << outcome;
  EXPECT_EQ(Dumps(work(), "exit").size(), 1) << outcome;
}

TEST_F(Promises, TheCommandRunsHoweverFewProcessesItsUserMayHave) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  constexpr int kUser = 60077;
  const Installation installed(scratch() / "prefix");
  const fs::path own = MakeFolderOf(kUser, scratch() / "own");
  for (const char* most : {"1", "2", "3", "4", "5", "6", "8"}) {
    const Argv run = {installed.ctl, "run", "--work-path", own, "--", "echo", "it ran"};
    const Outcome outcome = RunCommand(AsUser(kUser, Limited(std::string("-u ") + most, run)));
    EXPECT_TRUE(outcome.ok()) << most << outcome;
    EXPECT_EQ(outcome.out, "it ran\n") << most << outcome;
    ASSERT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  }
}

TEST_F(Promises, RunStandsBesideEachOf128RanksWithinALimitOf1024Processes) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  constexpr int kUser = 60078;
  const Installation installed(scratch() / "prefix");
  const fs::path own = MakeFolderOf(kUser, scratch() / "own");
  // Each waits until all have started.
  const char* script = R"sh(echo >>$0; until [ $(wc -l <$0) = 128 ]; do sleep 1; done; echo)sh";
  const Argv rank = {installed.ctl, "run",  "--work-path",  own, "--", "sh",
                     "-c",          script, own / "started"};
  const Outcome outcome = RunCommand(AsUser(kUser, Limited("-u 1024", Mpich().Launch(128, rank))));
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(outcome.out, std::string(128, '\n')) << outcome;
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("cannot")));
}

TEST_F(Promises, InsideALauncherRunTakesTwoThreadsAndLittleMemory) {
  const BackgroundCommand job(
      RecordedJob(work(), Mpich(), Placement::kInside, 2, Puppet({"ready", "pause"})));
  for (const pid_t rank : AwaitReady(job, 2)) {
    const auto run = static_cast<pid_t>(StatusOf(rank, "PPid"));
    EXPECT_THAT(ProcessesNamed("uctrace-ctl"), Contains(run));
    EXPECT_LE(StatusOf(run, "Threads"), 2);
    EXPECT_LE(StatusOf(run, "RssAnon"), 10 << 10);
  }
}

TEST_F(Promises, TheAgentTakesLittleAddressSpace) {
  for (const Mpi& mpi : AllMpis()) {
    const Argv job = mpi.Launch(1, Puppet({"fill=100", "ready", "pause"}, mpi));
    const BackgroundCommand bare(job);
    const int64_t without = StatusOf(AwaitReady(bare).at(0), "VmSize");
    const BackgroundCommand recorded(Recorded(work(), job));
    EXPECT_LE(StatusOf(AwaitReady(recorded).at(0), "VmSize") - without, 32 << 10) << mpi.name;
  }
}

TEST_F(Promises, TheAgentFitsOnAFibersStack) {
  for (const Mpi& mpi : AllMpis()) {
    const Outcome outcome = RunCommand(Recorded(work(), mpi.Launch(1, Puppet({"fiber"}, mpi))));
    EXPECT_TRUE(outcome.ok()) << outcome;
  }
}

TEST_F(Promises, WithoutAWorkPathAHealthyRecordIsDroppedAndAFailedOneGoesElsewhere) {
  MountDisk(MS_RDONLY, "");
  EXPECT_THAT(RunCommand(Recorded(disk() / "work", Job({}))).err, HasSubstr("record was dropped"));
  EXPECT_THAT(Segments(), IsEmpty());
  EXPECT_THAT(RunCommand(Recorded(disk() / "work", Crash())).err, HasSubstr("used /var/tmp/"));
  EXPECT_THAT(Segments(), IsEmpty());
  EXPECT_EQ(Verdict({}), "crash");
  EXPECT_EQ(Verdict({disk() / "work"}), "crash");
  EXPECT_FALSE(Ctl({"diagnose", scratch() / "home"}).ok());
}

TEST_F(Promises, WithNoOtherPlaceFailedRecordsAreHeldWithinABound) {
  MountDisk(MS_RDONLY, "");
  ForbidSpilling();
  setenv("UCTRACE_BUFFER_SIZE", "48M", 1);
  for (int job = 0; job < 4; ++job) {
    RunCommand(Recorded(disk() / "work", Puppet({"fault"})));
    ASSERT_TRUE(WaitUntil([] { return Daemons().empty(); }));
  }
  EXPECT_EQ(Segments().size(), 2);
}

TEST_F(Promises, TheNodesDaemonFreesAPrivateSharedMemoryThoughItCannotWrite) {
  MountDisk(MS_RDONLY, "");
  daemon_ = StartDaemon(disk() / "work");
  const Argv own_folder = {"unshare", "-m", "sh", "-c", R"(mount -t tmpfs t /dev/shm && exec "$@")",
                           "sh"};
  RunCommand(Concat({own_folder, Preloaded(Puppet({}))}));
  AwaitText(*daemon_, "record was dropped");
  const fs::path descriptors = "/proc/" + std::to_string(daemon_->pid()) + "/fd";
  EXPECT_TRUE(WaitUntil([&] {
    const std::string listing = RunCommand({"ls", "-l", descriptors}).out;
    return Count(listing, "/uctrace.0.") + Count(listing, "mnt:") == 0;
  }));
}

// ---- Never lose a record ----

TEST_F(Promises, HealthyDumpsMakeRoomForAFailure) {
  MountDisk(0, "size=600k");
  const auto fits = [&] {
    return Count(RunCommand(Recorded(disk(), Job({}))).err, "dropped") == 0;
  };
  for (int jobs = 0; fits(); ++jobs) ASSERT_LT(jobs, 40);
  RunCommand(Recorded(disk(), Crash()));
  EXPECT_EQ(Dumps(disk(), "stackcore").size(), 2);
}

TEST_F(Promises, AWorkerThatIsKilledCostsTheStackLast) {
  for (const int kills : {1, 3}) {
    fs::remove_all(work());
    daemon_ = StartDaemon(work());
    // Holds each worker up as it takes its name.
    BackgroundCommand killer({"strace", "-f", "-o", "/dev/null", "-e", "trace=prctl", "-e",
                              "inject=prctl:delay_exit=500ms", "-p",
                              std::to_string(daemon_->pid())});
    AwaitText(killer, "attached");
    BackgroundCommand puppet(Preloaded(Puppet({"ucx", "fault"})));
    ASSERT_TRUE(WaitUntil([&] {
      if (Count(daemon_->err(), "; trying") >= static_cast<size_t>(kills)) return true;
      for (const pid_t worker : ProcessesNamed("uctraced-worker")) {
        const size_t before = Count(daemon_->err(), "; trying");
        kill(worker, SIGKILL);
        EXPECT_TRUE(WaitUntil([&] { return Count(daemon_->err(), "; trying") > before; }));
      }
      return false;
    }));
    const model::Process process = AwaitDumps(work(), "stackcore", 1).at(0);
    ASSERT_THAT(process.dump.stacks, Not(IsEmpty()));
    EXPECT_EQ(std::ranges::count(Places(process, process.dump.stacks[0]), PuppetPlace("fault")),
              kills == 1);
    daemon_->Signal(SIGKILL);
    daemon_->Wait();
  }
}

TEST_F(Promises, ASegmentWhoseNameWasRemovedGoesOnGrowing) {
  BackgroundCommand job(Recorded(work(), Puppet({"ready", "await=go", "tags=1500"})));
  AwaitReady(job);
  fs::remove(Segments().at(0));
  WriteFile("go", "");
  ASSERT_TRUE(job.Wait().ok());
  EXPECT_GE(Dumps(work(), "exit").at(0).channels.size(), 1500);
}

TEST_F(Promises, TheNextRunSavesWhatADeadDaemonHasLeft) {
  BackgroundCommand job(Recorded(work(), Job({"ready", "pause"})));
  KillWithItsDaemon(job, AwaitReady(job, 2));
  ASSERT_EQ(Segments().size(), 2);
  RunCommand(Recorded(scratch() / "next", {"true"}));
  AwaitDumps(work(), "stackcore", 2);
  EXPECT_TRUE(WaitUntil([] { return Segments().empty(); }));
}

TEST_F(Promises, RunArrangesSlurmsTaskEpilogUnlessTheUserHasOne) {
  const Argv show = Recorded(work(), {"printenv", "SLURM_TASK_EPILOG"});
  EXPECT_EQ(RunCommand(show).out, fs::canonical(CtlPath()).string() + "\n");
  EXPECT_EQ(RunCommand(show, {.env = {{"SLURM_TASK_EPILOG", "mine"}}}).out, "mine\n");
}

// ---- Never the wrong job, never a leak ----

TEST_F(Promises, LaunchesThatGetTheSamePortStayApart) {
  setenv("MPIEXEC_PORT_RANGE", "50000:50100", 1);
  daemon_ = StartDaemon(work());
  RunCommand(Preloaded(Job({}, 1)));
  RunCommand(Preloaded(Job({})));
  RunCommand(Preloaded(Crash()));
  AwaitDumps(work(), "stackcore", 2);
  const nlohmann::json jobs = Ask({"list", work()}).at("jobs");
  ASSERT_EQ(jobs.size(), 3);
  EXPECT_EQ(Verdict({work(), "--job", jobs[1].at("id")}), "healthy");
  EXPECT_EQ(Verdict({work(), "--job", jobs[2].at("id")}), "crash");
}

TEST_F(Promises, AJobWithoutADumpIsTheNewestOfItsWorkPath) {
  RunCommand(Recorded(work(), Job({})));
  BackgroundCommand job(Recorded(work(), Job({"ready", "receive"})));
  const std::vector<pid_t> ranks = AwaitReady(job, 2);
  const std::string id = Ps().at(0).job;
  EXPECT_EQ(Ask({"stats", work()}).at("job"), id);
  for (const fs::path& dump : EventDirectories(work(), "schedule")) fs::remove_all(dump);
  KillWithItsDaemon(job, ranks);
  EXPECT_EQ(Ask({"diagnose", work()}).at("job"), id);
}

TEST_F(Promises, AnEarlierJobIsNotTakenForARunThatLeftNoRecord) {
  const Argv failing_script = {"sh", "-c", R"("$@"; exit 9)", "sh"};
  EXPECT_THAT(RunCommand(Recorded(work(), Concat({failing_script, Job({})}))).err,
              HasSubstr("the command failed, though its recorded processes did not"));
  EXPECT_THAT(Ctl({"diagnose", work()}).err, Not(HasSubstr("earlier job")));
  RunCommand(Recorded(work(), Concat({{"env", "-u", "LD_PRELOAD"}, Crash()})));
  EXPECT_THAT(Ctl({"diagnose", work()}).err, HasSubstr("left no record: this is an earlier job"));
}

TEST_F(Promises, RunFindsRanksThatWroteInAnotherTimeZone) {
  // Rank 1 has a daemon of its own, as on another node.
  const BackgroundCommand western({DaemonPath(), "--socket", scratch() / "other"},
                                  {.env = {{"TZ", "WEST+11"}}});
  AwaitText(western, "listening");
  const Argv elsewhere = {"env", "UCTRACE_SOCKET=" + (scratch() / "other").string()};
  const Argv job = Concat({Job({}, 1), {":", "-np", "1"}, elsewhere, Puppet({})});
  const Argv until_dumped = {
      "sh", "-c", R"("$@"; until [ $(ls -d work/atrace/*/exit* | wc -l) = 2 ]; do sleep .1; done)",
      "sh"};
  const Outcome outcome =
      RunCommand(Recorded(work(), Concat({until_dumped, job})), {.env = {{"TZ", "EAST-12"}}});
  EXPECT_THAT(outcome.err, HasSubstr("puppet, 2 ranks"));
}

TEST_F(Promises, AProgramInNamespacesOfItsOwnHasItsThreadsAndLines) {
  daemon_ = StartDaemon(work());
  fs::create_directory(disk());
  const std::string script =
      R"(mount -t tmpfs t "$0" && cp "$1" "$0/app" && LD_PRELOAD=$2 "$0/app" \
      ready await=go fault; true)";
  BackgroundCommand job({"unshare", "-mpf", "--mount-proc", "sh", "-c", script, disk(),
                         Puppet({}).at(0), AgentPath()});
  AwaitReady(job);
  ASSERT_TRUE(WaitUntil([] { return Ctl({"dump"}).ok(); }));
  const model::Process living = Dumps(work(), "schedule").at(0);
  EXPECT_NE(living.dump.pid, living.own_pid);
  EXPECT_EQ(living.dump.stacks.at(0).tid, living.threads.at(0).tid);
  EXPECT_THAT(Places(living, living.dump.stacks[0]), Contains(PuppetPlace("await")));
  // So that the namespace has ended before the dump begins.
  daemon_->Signal(SIGSTOP);
  WriteFile("go", "");
  job.Wait();
  daemon_->Signal(SIGCONT);
  const model::Process dead = AwaitDumps(work(), "stackcore", 1).at(0);
  EXPECT_THAT(Places(dead, dead.dump.stacks.at(0)), Contains(PuppetPlace("fault")));
}

TEST_F(Promises, NoValueIsKeptThatCarriesVariablesOrLooksLikeASecret) {
  RunCommand(Recorded(work(), Puppet({"fault"})),
             {.env = {{"OMPI_MCA_mca_base_env_list", "some_name=s3cr3t"},
                      {"OMPI_MCA_plm_rsh_args", "-o SetEnv=PASS=s3cr3t"},
                      {"MPIR_CVAR_SITE_TOKEN", "s3cr3t"},
                      {"UCX_MIRROR", "https://me:s3cr3t@localhost"},
                      {"UCX_IB_PKEY", "0x7fff"}}});
  const model::Process process = Dumps(work(), "stackcore").at(0);
  for (const auto& [name, value] : process.facts)
    EXPECT_THAT(value, Not(HasSubstr("s3cr3t"))) << name;
  EXPECT_EQ(process.Fact("env.UCX_IB_PKEY"), "0x7fff");
}

TEST_F(Promises, RootHandsOverNoFolderThatHoldsAnything) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  const Installation installed(scratch() / "prefix");
  WriteFile(work() / "user-65534/of-root", "");
  daemon_ = StartDaemon(work());
  RunCommand(AsUser(kNobody, Preloaded({installed.puppet, "ucx"}, installed.agent)));
  AwaitText(*daemon_, "is not a folder of that user");
  EXPECT_EQ(RunCommand({"stat", "-c", "%u", work() / "user-65534"}).out, "0\n");
}

TEST_F(Promises, ADaemonThatRootStartsByHandServesUsersAndPruneFindsItsDumps) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  const Installation installed(scratch() / "prefix");
  Check(mount("tmpfs", "/var/log", "tmpfs", 0, "mode=755"), "mount");
  for (const fs::path& path : {fs::path("/var/log/uctrace"), work()}) {
    BackgroundCommand daemon(
        Concat({{DaemonPath()}, path == work() ? Argv{"--work-path", path} : Argv{}}));
    AwaitText(daemon, "listening");
    RunCommand(AsUser(kNobody, Preloaded({installed.puppet, "ucx"}, installed.agent)));
    AwaitDumps(path / "user-65534", "exit", 1);
    EXPECT_EQ(Ask({"prune", "--dry-run"}).at("jobs").at(0).at("work_path"),
              (path / "user-65534").string());
    daemon.Signal(SIGTERM);
    daemon.Wait();
  }
}

}  // namespace
}  // namespace uctrace::test
