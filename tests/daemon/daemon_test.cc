// uctraced as a node's daemon, with processes that carry the agent without `run`.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "model/text.h"
#include "os/unix_socket.h"
#include "recorder/registration.h"
#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using model::DumpReason;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class Daemon : public IsolatedTest {};

// With pidfds and without.
class Deaths : public IsolatedTest, public testing::WithParamInterface<bool> {
 protected:
  // The test is the parent, and reaps the process only after its dump.
  model::Process LastDumpOf(const Argv& steps, std::string_view kind, int signal = 0) {
    BackgroundCommand puppet(Preloaded(Puppet(Concat({{"await=watched"}, steps}))));
    AwaitWatched(*daemon_, puppet.pid());
    WriteFile("watched", "");
    if (signal != 0) kill(AwaitReady(puppet)[0], signal);
    model::Process process = AwaitDumps(work(), kind, 1).at(0);
    EXPECT_EQ(process.dump.pid, puppet.pid());
    EXPECT_TRUE(WaitUntil([] { return Segments().empty(); }));
    return process;
  }

  std::unique_ptr<BackgroundCommand> daemon_ =
      StartDaemon(work(), GetParam() ? Argv{} : Argv{"--no-pidfd"});
};
INSTANTIATE_TEST_SUITE_P(, Deaths, testing::Bool(),
                         [](const auto& with) { return with.param ? "pidfd" : "proc"; });

TEST_P(Deaths, AnExitThatTheAgentCannotSeeHasItsCode) {
  const model::Process process = LastDumpOf({"_exit=7"}, "exit");
  EXPECT_EQ(process.exit_time, 0);
  EXPECT_EQ(process.dump.death->exit_code, 7);
  EXPECT_EQ(process.dump.stall_timeout, 300'000'000'000);
  EXPECT_GE(process.dump.last_progress, process.start_time);
}

TEST_P(Deaths, ACrashHasItsStackWithLinesAndBuildIds) {
  const model::Process process = LastDumpOf({"fault"}, "stackcore");
  EXPECT_EQ(process.dump.death->signal, SIGSEGV);
  const model::Stack& stack = process.dump.stacks.at(0);
  EXPECT_EQ(Places(process, stack).at(0), PuppetPlace("fault"));
  EXPECT_EQ(stack.cut_short, "");
  EXPECT_NE(process.modules.at(stack.frames[0].module).build_id, "");
}

TEST_P(Deaths, AFaultThatWasSurvivedIsNoCrash) {
  // UCX's handler would not pass the fault on to the program's.
  setenv("UCX_HANDLE_ERRORS", "none", 1);
  const model::Process process =
      LastDumpOf({"recover", "ready", "await=never"}, "stackcore", SIGKILL);
  ASSERT_TRUE(process.fault);
  EXPECT_EQ(process.dump.death->signal, SIGKILL);
  EXPECT_FALSE(process.dump.death->out_of_memory);
  EXPECT_THAT(process.dump.stacks, IsEmpty());
}

TEST_P(Deaths, ClosingTheSocketIsNoDeath) {
  BackgroundCommand closer(
      Preloaded(Puppet({"finalize", "close", "ready", "await=go", "_exit=4"})));
  AwaitReady(closer);
  BackgroundCommand other(Preloaded(Puppet({"ucx", "await=watched"})));
  AwaitWatched(*daemon_, other.pid());
  WriteFile("watched", "");
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).at(0).dump.pid, other.pid());
  EXPECT_THAT(Ps(),
              Contains(AllOf(Field(&PsRow::pid, closer.pid()), Field(&PsRow::state, "running"))));
  WriteFile("go", "");
  const model::Dump last = AwaitDumps(work(), "exit", 2).at(1).dump;  // The other has no rank.
  EXPECT_EQ(last.death->exit_code, 4);
  EXPECT_EQ(last.death->order, 2);
}

// The daemon is stopped meanwhile, so only the order of the hang-ups can tell.
TEST_P(Deaths, AreOrderedAsTheyHappened) {
  std::vector<std::unique_ptr<BackgroundCommand>> puppets;
  for (int i = 0; i < 5; ++i) {
    puppets.push_back(
        std::make_unique<BackgroundCommand>(Preloaded(Puppet({"ucx", "await=never"}))));
    AwaitWatched(*daemon_, puppets.back()->pid());
  }
  ASSERT_EQ(Ps().size(), puppets.size());
  daemon_->Signal(SIGSTOP);
  std::vector<pid_t> killed;
  for (const int i : {3, 0, 4, 2, 1}) {
    killed.push_back(puppets[i]->pid());
    puppets[i]->Signal(SIGKILL);
    puppets[i]->Wait();
  }
  daemon_->Signal(SIGCONT);
  std::vector<pid_t> ordered(killed.size());
  for (const model::Process& process : AwaitDumps(work(), "stackcore", killed.size())) {
    ordered.at(process.dump.death->order - 1) = process.dump.pid;
  }
  EXPECT_EQ(ordered, killed);
}

TEST_F(Daemon, WithoutTheKernelsWordTheAgentsNotesTellTheEnd) {
  const auto daemon = StartDaemon(work(), {"--no-pidfd"});
  daemon->Signal(SIGSTOP);  // They are reaped before it can look.
  RunCommand(Preloaded(Puppet({"exit=5"})));
  RunCommand(Preloaded(Puppet({"fault"})));
  RunCommand(Preloaded(Puppet({"_exit=6"})));
  daemon->Signal(SIGCONT);
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).at(0).dump.death->exit_code, 5);
  std::vector<std::string> ends;
  for (const model::Process& process : AwaitDumps(work(), "stackcore", 2)) {
    ends.push_back(model::DeathText(*process.dump.death));
  }
  EXPECT_THAT(ends, testing::UnorderedElementsAre("killed by SIGSEGV", HasSubstr("unknown")));
}

TEST_F(Daemon, AnErrorIsDumpedEvenIfTheProgramEndsAtOnce) {
  const auto daemon = StartDaemon(work());
  ASSERT_TRUE(RunCommand(Preloaded(Puppet({"error"}))).ok());
  const model::Process last = AwaitDumps(work(), "exit", 1).at(0);
  const model::Process at_error = Dumps(work(), "schedule").at(0);
  EXPECT_EQ(at_error.dump.reason, DumpReason::kError);
  EXPECT_EQ(at_error.failures.at(0).name, "MPI_ERR_RANK");
  EXPECT_LT(at_error.dump.time, last.dump.time);
}

TEST_F(Daemon, AProcessesOwnWorkPathComesFirstAndTheDaemonsIsTheFallback) {
  const auto daemon = StartDaemon(work());
  WriteFile("file", "");
  RunCommand(Preloaded(Puppet({"ucx"})), {.env = {{"UCTRACE_WORK_PATH", "my traces"}}});
  EXPECT_EQ(AwaitDumps(scratch() / "my traces", "exit", 1).size(), 1);
  EXPECT_THAT(Dumps(work(), "exit"), IsEmpty());
  RunCommand(Preloaded(Puppet({"ucx"})), {.env = {{"UCTRACE_WORK_PATH", "file/below"}}});
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).size(), 1);
  AwaitText(*daemon, "file/below: Not a directory");
}

TEST_F(Daemon, OnSigtermItDumpsTheLivingAndLeavesThemBe) {
  const auto daemon = StartDaemon(work());
  BackgroundCommand puppet(Preloaded(Puppet({"ready", "await=go"})));
  AwaitWatched(*daemon, AwaitReady(puppet)[0]);
  daemon->Signal(SIGTERM);
  EXPECT_TRUE(daemon->Wait().ok());
  EXPECT_EQ(Dumps(work(), "schedule").at(0).dump.reason, DumpReason::kShutdown);
  EXPECT_FALSE(fs::exists(abi::kDefaultSocket));
  WriteFile("go", "");
  EXPECT_TRUE(puppet.Wait().ok());
  EXPECT_EQ(Segments().size(), 1);
}

TEST_F(Daemon, ReplacesADeadDaemonButNotALivingOne) {
  const auto first = StartDaemon(work());
  const Outcome second = RunCommand({DaemonPath()});
  EXPECT_EQ(second.exit_code, 1);
  EXPECT_THAT(second.err, HasSubstr("another daemon listens"));
  first->Signal(SIGKILL);
  first->Wait();
  const auto third = StartDaemon(work());
  RunCommand(Preloaded(Puppet({"ucx"})));
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).size(), 1);
}

TEST_F(Daemon, NamesBadUsageAndAnUnusableSocket) {
  EXPECT_EQ(RunCommand({DaemonPath(), "--frobnicate"}).exit_code, 2);
  EXPECT_THAT(RunCommand({DaemonPath(), "--socket"}).err, HasSubstr("--socket needs a value"));
  WriteFile("precious", "data");
  EXPECT_THAT(RunCommand({DaemonPath(), "--socket", "precious"}).err,
              HasSubstr("cannot listen at precious"));
  EXPECT_EQ(ReadFile("precious"), "data");
}

TEST_F(Daemon, BadRegistrationsAreRefusedAndCostOthersNothing) {
  const auto daemon = StartDaemon(work());
  const auto send = [](std::string_view bytes, int attached) {
    os::ScopedFd socket = os::TryConnect(abi::kDefaultSocket);
    EXPECT_EQ(os::TrySend(socket.get(), {bytes}, attached), bytes.size());
    return socket;
  };
  const abi::Message message{abi::kMessageMagic, 1, abi::MessageKind::kRegister, "uctrace.0.1.2"};
  const std::string_view registration(reinterpret_cast<const char*>(&message), sizeof message);
  const os::ScopedFd unfinished = send(registration.substr(0, 10), -1);
  send(std::string(200, 'x'), -1);
  AwaitText(*daemon, "neither an agent nor a client");
  send(registration, -1);
  AwaitText(*daemon, "no descriptor came");
  send(registration, unfinished.get());
  AwaitText(*daemon, "not a uctrace segment");
  RunCommand(Preloaded(Puppet({"ucx"})));
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).size(), 1);
}

TEST_F(Daemon, KeepsNoDescriptorOfProcessesThatHaveEnded) {
  const auto daemon = StartDaemon(work());
  const auto descriptors = [&] {
    return std::distance(fs::directory_iterator("/proc/" + std::to_string(daemon->pid()) + "/fd"),
                         {});
  };
  constexpr int kProcesses = 20;
  // With its first verdict, it has opened all that it keeps.
  RunCommand(Preloaded(Puppet({"ucx"})));
  AwaitText(*daemon, ": healthy");
  const auto before = descriptors();
  for (int i = 0; i < kProcesses; ++i) RunCommand(Preloaded(Puppet({"ucx"})));
  AwaitDumps(work(), "exit", kProcesses + 1);
  EXPECT_TRUE(WaitUntil([&] { return descriptors() <= before; }));
}

TEST_F(Daemon, ServesEachUserApartAndAsThatUser) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  constexpr int kOther = kNobody - 1;
  const Installation installed(scratch() / "prefix");
  const auto daemon = StartDaemon(work());
  fs::create_directory("roots");
  BackgroundCommand puppet(
      AsUser(kNobody, Preloaded({installed.puppet, "ready", "await=go"}, installed.agent)),
      {.env = {{"UCTRACE_WORK_PATH", scratch() / "roots"}}});
  const pid_t pid = AwaitReady(puppet)[0];
  const Argv dump = {installed.ctl, "dump", "--pid", std::to_string(pid)};

  EXPECT_THAT(Ps(), ElementsAre(Field(&PsRow::pid, pid)));
  EXPECT_THAT(Ps(AsUser(kNobody, {installed.ctl})), ElementsAre(Field(&PsRow::pid, pid)));
  EXPECT_THAT(Ps(AsUser(kOther, {installed.ctl})), IsEmpty());
  EXPECT_EQ(RunCommand(AsUser(kOther, dump)).exit_code, 1);

  const Outcome dumped = RunCommand(dump);
  ASSERT_TRUE(dumped.ok()) << dumped;
  EXPECT_THAT(dumped.err, HasSubstr("roots: Permission denied"));
  EXPECT_TRUE(fs::is_empty("roots"));
  const model::Process process = Dumps(work() / "user-65534", "schedule").at(0);
  EXPECT_THAT(Places(process, process.dump.stacks.at(0)), Contains(PuppetPlace("await")));
  struct stat status {};
  ASSERT_EQ(stat(process.dump.directory.c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, kNobody);
  EXPECT_EQ(status.st_mode & 077, 0);
}

// A memory cgroup below the test's own, so that the limits on that one still hold.
class SmallCgroup {
 public:
  SmallCgroup() {
    std::istringstream lines(ReadFile("/proc/self/cgroup"));
    for (std::string line; !usable_ && std::getline(lines, line);) {
      const std::string own = line.substr(line.find(":/") + 1);
      if (Count(line, ":memory:") > 0)
        Try("/sys/fs/cgroup/memory" + own, "memory.limit_in_bytes", "memory.swappiness");
      if (line.starts_with("0::")) Try("/sys/fs/cgroup" + own, "memory.max", "memory.swap.max");
    }
  }
  ~SmallCgroup() {
    if (usable_)
      static_cast<void>(
          WaitUntil([&] { return rmdir(path_.c_str()) == 0; }, std::chrono::seconds(5)));
  }
  SmallCgroup(const SmallCgroup&) = delete;
  SmallCgroup& operator=(const SmallCgroup&) = delete;

  bool usable() const { return usable_; }
  Argv Inside(const Argv& command) const {
    return Concat({{"sh", "-c", R"(echo 0 >"$0" && exec "$@")", path_ / "cgroup.procs"}, command});
  }

 private:
  void Try(const fs::path& parent, const char* limit, const char* swap) {
    std::string name = parent / "uctrace-test.XXXXXX";
    if (!fs::exists(parent / "cgroup.procs") || mkdtemp(name.data()) == nullptr) return;
    path_ = name;
    usable_ = fs::exists(path_ / limit) && std::ofstream(path_ / limit)
                                               << (128 << 20) << std::flush;
    if (usable_) std::ofstream(path_ / swap) << 0;
    if (!usable_) rmdir(path_.c_str());
  }

  fs::path path_;
  bool usable_ = false;
};

TEST_F(Daemon, AnOomKillIsToldFromTheCleanUpThatFollows) {
  const SmallCgroup cgroup;
  if (!cgroup.usable()) GTEST_SKIP() << "cannot create a memory cgroup below this test's own";
  const Argv rank = cgroup.Inside(Puppet({"barrier", "1:eat", "await=never"}));
  const Outcome outcome = RunCommand(Recorded(work(), Mpich().Launch(2, rank)));
  const std::vector<model::Process> ranks = Dumps(work(), "stackcore");
  ASSERT_EQ(ranks.size(), 2) << outcome;
  EXPECT_EQ(model::DeathText(*ranks[0].dump.death), "killed by SIGKILL");
  EXPECT_EQ(model::DeathText(*ranks[1].dump.death), "killed by SIGKILL (out of memory)");
  EXPECT_THAT(outcome.err, testing::ContainsRegex("uctrace: Killed: [^\n]*rank 1"));
}

}  // namespace
}  // namespace uctrace::test
