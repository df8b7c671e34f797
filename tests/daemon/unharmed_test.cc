// Whatever becomes of the daemon, and however often it looks, the job runs as it would without.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <sstream>

#include "tests/daemon/fixture.h"

namespace uctrace::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

// A job's status and output, but for what differs between any two runs (pids, and the order of the
// ranks' lines) and for what `run` itself says.
std::multiset<std::string> Seen(const Outcome& outcome) {
  std::multiset<std::string> seen = {"code " + std::to_string(outcome.exit_code),
                                     "signal " + std::to_string(outcome.signal)};
  std::istringstream out(outcome.out);
  for (std::string line; std::getline(out, line);) {
    seen.insert("out: " + (line.starts_with("ready ") ? line.substr(0, line.rfind(' ')) : line));
  }
  std::istringstream err(outcome.err);
  for (std::string line; std::getline(err, line);) {
    if (!line.starts_with("uctrace: ")) seen.insert("err: " + line);
  }
  return seen;
}

// A job that ends once the file "go" exists, and how it ends without uctrace.
class Reference {
 public:
  Reference(Argv job, int exit_code) : job_(std::move(job)) {
    WriteFile("go", "");
    outcome_ = RunCommand(job_);
    std::filesystem::remove("go");
    EXPECT_EQ(outcome_.exit_code, exit_code) << outcome_;
    EXPECT_NE(outcome_.out, "");
  }

  const Argv& job() const { return job_; }

  Outcome ExpectTheSameEnd(BackgroundCommand& recorded) const {
    WriteFile("go", "");
    const Outcome outcome = recorded.Wait();
    EXPECT_EQ(Seen(outcome), Seen(outcome_)) << outcome;
    return outcome;
  }

 private:
  Argv job_;
  Outcome outcome_;
};

class Unharmed : public MpiTest {
 protected:
  // Its errors make the agent speak to the daemon, before and after the file "go" appears.
  static Argv Talkative() {
    const Argv steps = {"error", "ready", "await=go", "error", "error", "error", "0:say=done"};
    return mpi().Launch(2, Puppet(steps, mpi()));
  }

  void ExpectBothRanksCanBeSaved() {
    const Outcome outcome = Ctl({"dump", "--all", "--work-path", work()});
    EXPECT_TRUE(outcome.ok()) << outcome;
    EXPECT_EQ(Dumps(work(), "exit").size(), 2);
    EXPECT_THAT(Segments(), IsEmpty());
  }
};
INSTANTIATE_FOR_EACH_MPI(Unharmed);

TEST_P(Unharmed, WithoutADaemon) {
  const Reference plain(Talkative(), 0);
  BackgroundCommand job(Preloaded(plain.job()));
  plain.ExpectTheSameEnd(job);
  ExpectBothRanksCanBeSaved();
}

TEST_P(Unharmed, ByADaemonThatIsStopped) {
  const Reference plain(Talkative(), 0);
  const auto daemon = StartDaemon(work());
  daemon->Signal(SIGSTOP);
  BackgroundCommand job(Preloaded(plain.job()));
  plain.ExpectTheSameEnd(job);
  EXPECT_THAT(EventDirectories(work(), "exit"), IsEmpty());
  daemon->Signal(SIGCONT);
  EXPECT_EQ(AwaitDumps(work(), "exit", 2).size(), 2);
}

TEST_P(Unharmed, ByADaemonThatIsKilled) {
  const Reference plain(Talkative(), 0);
  const auto daemon = StartDaemon(work());
  BackgroundCommand job(Preloaded(plain.job()));
  for (const pid_t pid : AwaitReady(job, 2)) AwaitWatched(*daemon, pid);
  daemon->Signal(SIGKILL);
  daemon->Wait();
  plain.ExpectTheSameEnd(job);
  ExpectBothRanksCanBeSaved();
}

Argv WithOwnSharedMemory(const Argv& command) {
  return Concat({{"unshare", geteuid() == 0 ? "-m" : "-Urm"},
                 {"sh", "-c", R"(mount -t tmpfs tmpfs /dev/shm && exec "$@")", "sh"},
                 command});
}

TEST_P(Unharmed, InASharedMemoryFolderThatEndsWithTheJob) {
  const Argv steps = {"ready", "await=go", "barrier"};
  const Reference plain(WithOwnSharedMemory(mpi().Launch(2, Puppet(steps, mpi()))), 0);
  BackgroundCommand job(Recorded(work(), plain.job()));
  AwaitReady(job, 2);
  EXPECT_THAT(Segments(), IsEmpty());
  EXPECT_TRUE(Ctl({"dump"}).ok());
  EXPECT_EQ(Dumps(work(), "schedule").size(), 2);
  plain.ExpectTheSameEnd(job);
  EXPECT_EQ(Dumps(work(), "exit").size(), 2);
}

TEST_P(Unharmed, AfterClosingEveryDescriptor) {
  const Argv steps = {"finalize", "close", "reuse=mine", "ready", "await=go", "check"};
  const Reference plain(mpi().Launch(2, Puppet(steps, mpi())), 0);
  std::filesystem::rename("mine", "expected");
  BackgroundCommand job(Recorded(work(), plain.job()));
  AwaitReady(job, 2);
  EXPECT_EQ(std::ranges::count(Ps(), "running", &PsRow::state), 2);
  plain.ExpectTheSameEnd(job);
  EXPECT_EQ(ReadFile("mine"), ReadFile("expected"));
  EXPECT_EQ(Dumps(work(), "exit").size(), 2);
}

TEST_P(Unharmed, ByDumpsWithStacksFromInitToFinalize) {
  constexpr int kLeastDumps = 10;
  const Reference plain(mpi().Launch(2, {mpi().Program("sleepers"), "go"}), 0);
  BackgroundCommand job(Recorded(work(), plain.job()));
  int dumps = 0;
  ASSERT_TRUE(WaitUntil([&] {
    dumps += Count(Ctl({"dump"}).out, "schedule_event") == 2;
    if (dumps == kLeastDumps) WriteFile("go", "");
    return !job.Running();
  }));
  plain.ExpectTheSameEnd(job);
  EXPECT_GE(dumps, kLeastDumps);
  std::set<std::string> unwound;
  for (const model::Process& process : Dumps(work(), "schedule")) {
    for (const model::Stack& stack : process.dump.stacks) {
      if (stack.frames.size() > 1) unwound.insert(stack.thread_name);
    }
  }
  EXPECT_THAT(unwound, IsSupersetOf({"sleepers", "epoll_wait", "poll", "select", "nanosleep",
                                     "sigtimedwait", "semtimedop", "futex", "read", "recv"}));
}

TEST_P(Unharmed, WhenBuiltWithAddressSanitizer) {
  setenv("ASAN_OPTIONS", "detect_leaks=0:exitcode=23", 1);  // Both MPIs leak.
  const std::string program = mpi().Program("sanitized_puppet");
  const Reference plain(mpi().Launch(2, {program, "barrier", "say=done"}), 0);
  BackgroundCommand job(Recorded(work(), plain.job()));
  plain.ExpectTheSameEnd(job);
  EXPECT_EQ(Dumps(work(), "exit").size(), 2);

  const Argv faulty = mpi().Launch(1, {program, "overflow"});
  for (const Argv& command : {faulty, Recorded("caught", faulty)}) {
    const Outcome caught = RunCommand(command);
    EXPECT_EQ(caught.exit_code, 23) << caught;
    EXPECT_THAT(caught.err, testing::ContainsRegex("SUMMARY: AddressSanitizer: heap-buffer-overflow"
                                                   " [^\n]* in overflow_a_buffer"));
  }
  EXPECT_EQ(Dumps("caught", "exit").at(0).dump.death->exit_code, 23);
}

class UnharmedAlone : public IsolatedTest {};

TEST_F(UnharmedAlone, ACrashOutlivesItsSharedMemoryFolder) {
  const Argv job = WithOwnSharedMemory(Puppet({"fault"}));
  EXPECT_EQ(RunCommand(Recorded(work(), job)).signal, SIGSEGV);
  const model::Process crashed = Dumps(work(), "stackcore").at(0);
  EXPECT_EQ(Places(crashed, crashed.dump.stacks.at(0)).at(0), PuppetPlace("fault"));
}

TEST_F(UnharmedAlone, AfterClosingTheAgentsDescriptorsAndUsingTheNumbersAgain) {
  const Reference plain(
      Puppet({"close", "reuse=mine", "error", "ready", "await=go", "check", "_exit=4"}), 4);
  std::filesystem::rename("mine", "expected");
  BackgroundCommand job(Recorded(work(), plain.job()));
  AwaitReady(job);
  EXPECT_EQ(AwaitDumps(work(), "schedule", 1).at(0).dump.reason, model::DumpReason::kError);
  EXPECT_THAT(Ps(), Contains(testing::Field(&PsRow::state, "running")));
  plain.ExpectTheSameEnd(job);
  EXPECT_EQ(ReadFile("mine"), ReadFile("expected"));
  EXPECT_EQ(Dumps(work(), "exit").size(), 1);
}

TEST_F(UnharmedAlone, RunEndsAsTheCommandDidThoughItsDaemonIsStopped) {
  const Reference plain(Puppet({"ucx", "ready", "await=go", "exit=9"}), 9);
  BackgroundCommand run(Recorded(work(), plain.job()));
  AwaitReady(run);
  const pid_t daemon = Daemons().at(0);
  kill(daemon, SIGSTOP);
  EXPECT_THAT(plain.ExpectTheSameEnd(run).err, HasSubstr("no answer from the daemon"));
  kill(daemon, SIGCONT);
  EXPECT_EQ(AwaitDumps(work(), "exit", 1).at(0).dump.death->exit_code, 9);
}

}  // namespace
}  // namespace uctrace::test
