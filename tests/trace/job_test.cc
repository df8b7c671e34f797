// Traces of real jobs, with real daemons and real signals.
#include <sys/mount.h>

#include <csignal>

#include "store/catalog/process_history.h"
#include "store/format/layout.h"
#include "store/trace/blocks.h"
#include "store/trace/growing.h"
#include "tests/daemon/fixture.h"
#include "tests/support/ask.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using model::GapCause;
using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Not;

// As in programs/numbered.c.
constexpr uint64_t kBurst = 210;
constexpr uint64_t kSizes = 251;
constexpr char kDrainer[] = "uctraced-drain";

Argv Numbered(const Argv& steps, int ranks = 1) {
  return OpenMpi().Launch(ranks, Concat({{OpenMpi().Program("numbered")}, steps}));
}

struct Account {
  uint64_t sends = 0;
  std::map<GapCause, uint64_t> missing;
  std::string last_call;
};

// Also checks that every record is there or in a gap, and that no message is left out elsewhere.
Account AccountOf(const model::Process& process) {
  Account account;
  Result<store::ProcessHistory> history = store::ProcessHistory::Open(process.dump.directory);
  uint64_t records = 0;
  uint64_t faults = 0;
  std::optional<uint64_t> next_size = 0;
  model::TimeNs time = 0;
  for (store::HistoryPiece piece; history->Next(piece);) {
    for (const model::Gap& gap : piece.gaps) {
      account.missing[gap.cause] += gap.records;
      records += gap.records;
      next_size.reset();
    }
    for (const model::Event& event : piece.events) {
      const std::string& name = process.op(event.op).name;
      records += event.Has(kFlagUnfinished) ? 0 : 1;
      faults += event.time < std::exchange(time, event.time) ? 1 : 0;
      faults += (event.flags & (kFlagTimeReused | kFlagUntimed)) != 0 ? 1 : 0;
      if (event.layer == Layer::kMpi) account.last_call = name;
      if (name != "MPI_Send") continue;
      ++account.sends;
      faults += next_size.value_or(event.bytes) != event.bytes ? 1 : 0;
      next_size = (event.bytes + 1) % kSizes;
    }
  }
  EXPECT_EQ(faults, 0);
  EXPECT_THAT(history->TakeProblems(), IsEmpty());
  for (const model::Thread& thread : process.threads) records -= thread.records;
  EXPECT_EQ(records, 0);
  uint64_t missing = 0;
  for (const auto& [cause, count] : account.missing) missing += count;
  EXPECT_EQ(missing, process.losses.overwritten);
  return account;
}

void ExpectWhole(const model::Process& process, uint64_t bursts) {
  const Account account = AccountOf(process);
  EXPECT_EQ(account.sends, bursts * kBurst);
  EXPECT_THAT(account.missing, IsEmpty());
}

class Traced : public SettingsTest {
 protected:
  Traced() { setenv("UCTRACE_BUFFER_SIZE", "512K", 1); }

  Argv Job(const Argv& steps, int ranks = 1, const Argv& flags = {"--trace"}) const {
    return Recorded(work(), Numbered(steps, ranks), flags);
  }

  size_t Growing() const { return store::GrowingTracesIn(work()).size(); }
  model::Process Only(std::string_view kind) const { return Dumps(work(), kind).at(0); }
};

TEST_F(Traced, EveryMessageOfRingsThatWrapManyTimesIsShownInOrder) {
  const Outcome job = RunCommand(Job({"bursts=60"}, 2));
  ASSERT_TRUE(job.ok()) << job;
  EXPECT_THAT(job.err, HasSubstr("the trace has all "));
  const std::vector<model::Process> dumps = Dumps(work(), "exit");
  ASSERT_EQ(dumps.size(), 2);
  for (const model::Process& process : dumps) {
    EXPECT_GT(process.threads.at(0).records, 7 * process.threads.at(0).ring_capacity);
    ExpectWhole(process, 60);
  }
  EXPECT_EQ(Growing(), 0);
  EXPECT_TRUE(WaitUntil([] { return ProcessesNamed(kDrainer).empty(); }));

  const Outcome text = Ctl({"events", work(), "--name", "MPI_Send"});
  EXPECT_EQ(Count(text.out, "MPI_Send"), 2 * 60 * kBurst);
  EXPECT_THAT(text.err, Not(HasSubstr("wrapped")));
  EXPECT_EQ(Ask({"list", work()})["jobs"][0]["trace"]["missing"], 0);
  // The first of these reach back from the end once, and the second all the way.
  const json last = Ask({"events", work(), "--last", "700"});
  ASSERT_EQ(last["events"].size(), 700);
  EXPECT_TRUE(std::ranges::is_sorted(
      last["events"], {}, [](const json& event) { return event["time_ns"].get<int64_t>(); }));
  EXPECT_EQ(last["events"].back()["time_ns"],
            std::max(last["coverage"][0]["last_ns"], last["coverage"][1]["last_ns"]));
  EXPECT_EQ(last["gaps"], json::array());
  EXPECT_EQ(Ask({"events", work(), "--name", "MPI_Init", "--last", "5"})["events"].size(), 2);

  ASSERT_TRUE(Ctl({"bundle", work(), "-o", "job.tar"}).ok());
  fs::create_directory("mailed");
  ASSERT_TRUE(RunCommand({"tar", "-xf", "job.tar", "-C", "mailed", "--strip-components=1"}).ok());
  ExpectWhole(Dumps("mailed", "exit").at(1), 60);
  ASSERT_TRUE(Ctl({"prune", work(), "--max-bytes", "1"}).ok());
  EXPECT_TRUE(fs::is_empty(work() / "atrace"));
}

TEST_F(Traced, NothingIsLostToSigkillOfTheDrainerTheDaemonOrTheRank) {
  BackgroundCommand job(Job({"bursts=20", "ready", "await=1", "bursts=20", "say=second", "await=2",
                             "bursts=20", "say=third", "hang"}));
  const pid_t rank = AwaitReady(job).at(0);
  ASSERT_TRUE(Ctl({"dump"}).ok());
  ASSERT_TRUE(Ctl({"dump", "--work-path", "/dev/shm/elsewhere"}).ok());
  kill(ProcessesNamed(kDrainer).at(0), SIGKILL);
  WriteFile("1", "");
  AwaitText(job, "second");
  ExpectWhole(Only("schedule"), 20);
  ExpectWhole(Dumps("/dev/shm/elsewhere", "schedule").at(0), 20);

  ASSERT_TRUE(Ctl({"prune", work(), "--max-bytes", "1"}).ok());
  kill(Daemons().at(0), SIGKILL);
  WriteFile("2", "");
  AwaitText(job, "third");
  ASSERT_TRUE(WaitUntil([] { return Ps().at(0).call == "in MPI_Recv"; }));
  kill(ProcessesNamed(kDrainer).at(0), SIGKILL);
  kill(rank, SIGKILL);
  job.Wait();
  ExpectWhole(Only("stackcore"), 60);
  EXPECT_EQ(AccountOf(Only("stackcore")).last_call, "MPI_Recv");
  EXPECT_EQ(Growing(), 0);
}

TEST_F(Traced, ADrainerThatHangsHoldsUpNeitherTheRankNorItsDumpAndTheGapsAreCounted) {
  BackgroundCommand job(Job({"bursts=5", "ready", "await=1", "rush=5000", "say=rushed", "await=2",
                             "bursts=5", "say=caught", "await=3", "rush=5000"}));
  AwaitReady(job);
  const pid_t drainer = ProcessesNamed(kDrainer).at(0);
  const auto stop_drainer = [&] {
    kill(drainer, SIGSTOP);
    const std::string threads = "/proc/" + std::to_string(drainer) + "/task";
    const auto stopped = [](const fs::path& task) {
      return Count(ReadFile(task / "stat"), ") T ");
    };
    return WaitUntil([&] { return std::ranges::all_of(fs::directory_iterator(threads), stopped); });
  };
  ASSERT_TRUE(stop_drainer());
  WriteFile("1", "");
  AwaitText(job, "rushed");
  kill(drainer, SIGCONT);
  WriteFile("2", "");
  AwaitText(job, "caught");
  ASSERT_TRUE(stop_drainer());
  WriteFile("3", "");
  const Outcome outcome = job.Wait();
  EXPECT_TRUE(outcome.ok());
  EXPECT_THAT(outcome.err, HasSubstr("the rings wrapped before they were read"));
  const Account account = AccountOf(Only("exit"));
  ASSERT_THAT(account.missing, ElementsAre(Key(GapCause::kOutrun)));

  const json gaps = Ask({"events", work(), "--last", "1"})["gaps"];
  ASSERT_GE(gaps.size(), 2);
  uint64_t events = 0;
  for (const json& gap : gaps) events += gap["cause"] == "outrun" ? gap["events"].get<int>() : 0;
  EXPECT_EQ(events, account.missing.at(GapCause::kOutrun));
  const Outcome text = Ctl({"events", work(), "--layer", "mpi"});
  EXPECT_EQ(Count(text.out, "-- gap --"), gaps.size());
  EXPECT_THAT(text.err, HasSubstr("the trace lacks " + std::to_string(events) + " events in "));
}

// Sends until the trace has stopped, and then for several laps more.
class Limited : public Traced {
 protected:
  Outcome RunPastTheLimit(const Argv& flags) {
    BackgroundCommand job(Job({"ready", "flood=full", "rush=5000"}, 1, flags));
    AwaitReady(job);
    EXPECT_TRUE(WaitUntil([&] { return Growing() == 1 && HasStopped(); }));
    WriteFile("full", "");
    Outcome outcome = job.Wait();
    EXPECT_TRUE(outcome.ok());
    const Account account = AccountOf(Only("exit"));
    EXPECT_TRUE(account.missing.contains(GapCause::kSizeLimit));
    EXPECT_EQ(account.last_call, "MPI_Finalize");
    return outcome;
  }

  bool HasStopped() const {
    const fs::path path = store::GrowingTracesIn(work()).at(0).path;
    const model::TimeNs start_time = std::stoll(path.extension().native().substr(1));
    return store::FindProgress(*store::File::OpenToRead(path), UINT64_MAX, start_time).at_limit;
  }

  uint64_t TraceBytes() const {
    return fs::file_size(fs::path(Only("exit").dump.directory) / store::kTraceFile);
  }
};

TEST_F(Limited, ByItsOwnSizeItKeepsTheBeginningAndTheEnd) {
  EXPECT_THAT(RunPastTheLimit({"--trace-size", "100K"}).err, HasSubstr("no more room"));
  EXPECT_THAT(TraceBytes(), AllOf(testing::Gt(50 << 10), testing::Le(100 << 10)));
}

TEST_F(Limited, ByTheNodeWhateverTheJobAsksFor) {
  Start("limits.trace.max_bytes = '100K'");
  RunPastTheLimit({"--trace-size", "1G"});
  EXPECT_LE(TraceBytes(), 100 << 10);
}

TEST_F(Limited, ByTheUsersShareOfTheNodesWorkPath) {
  Start("aging.user.max_bytes = '200K'");
  EXPECT_THAT(RunPastTheLimit({"--trace"}).err, HasSubstr("half of aging.user.max_bytes"));
  EXPECT_LE(TraceBytes(), 100 << 10);
}

TEST_F(Limited, ByTheDiskItLeavesRoomForTheDump) {
  fs::create_directory(work());
  Check(mount("tmpfs", work().c_str(), "tmpfs", 0, "size=16M"), "mount");
  WriteFile(work() / "output", std::string(14 << 20, 'x'));
  EXPECT_THAT(RunPastTheLimit({"--trace"}).err, HasSubstr("the disk is nearly full"));
  umount2(work().c_str(), MNT_DETACH);
}

TEST_F(Limited, ByTheCgroupsMemoryIfTheWorkPathIsATmpfs) {
  fs::create_directory(work());
  Check(mount("tmpfs", work().c_str(), "tmpfs", 0, nullptr), "mount");
  if (mount("tmpfs", "/sys/fs/cgroup", "tmpfs", 0, nullptr) != 0) GTEST_SKIP() << "no cgroups";
  for (const char* file : {"memory.events", "memory.max", "memory/memory.oom_control",
                           "memory/memory.limit_in_bytes"}) {
    WriteFile(fs::path("/sys/fs/cgroup") / file, "20000\n");
  }
  EXPECT_THAT(RunPastTheLimit({"--trace"}).err, HasSubstr("near its limit of memory"));
  umount2("/sys/fs/cgroup", MNT_DETACH);
  umount2(work().c_str(), MNT_DETACH);
}

TEST_F(Traced, TheServiceDrainsAsTheOwnerAndGoesOnAfterARestart) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "needs root";
  const Installation product(scratch() / "product");
  const fs::path program = scratch() / "product/numbered";
  fs::copy(OpenMpi().Program("numbered"), program);
  const fs::path home = MakeFolderOf(kNobody, scratch() / "home");
  const fs::path folder = work() / "user-65534";
  Start("");
  const Argv steps = {program,    "in=" + folder.native(), "bursts=20", "ready", "await=../1",
                      "bursts=20"};
  BackgroundCommand job(
      AsUser(kNobody, OpenMpi().Launch(1, Preloaded(steps, product.agent))),
      {.env = {{"UCTRACE_TRACE", "1"}, {"HOME", home}, {"TMPDIR", home}}, .directory = home});
  AwaitReady(job);
  const std::string status = "/proc/" + std::to_string(ProcessesNamed(kDrainer).at(0)) + "/status";
  EXPECT_THAT(ReadFile(status), HasSubstr("Uid:\t65534\t65534\t65534"));
  daemon_->Signal(SIGTERM);
  daemon_->Wait();
  daemon_ = StartDaemon(work());
  WriteFile("1", "");
  EXPECT_TRUE(job.Wait().ok());
  ExpectWhole(AwaitDumps(folder, "exit", 1).at(0), 40);
}

TEST_F(Traced, ARefusalOrABadSizeIsNamedAndTheJobIsDumpedAllTheSame) {
  Start("limits.trace.enabled = false");
  const Outcome job =
      RunCommand(Recorded(work(), Puppet({"fill=20000"}), {"--trace-size", "plenty"}));
  EXPECT_TRUE(job.ok());
  EXPECT_THAT(job.err, AllOf(HasSubstr("--trace-size 'plenty'"),
                             HasSubstr("this node keeps no traces (limits.trace.enabled)")));
  EXPECT_EQ(Only("exit").dump.trace->bytes, 0);
  EXPECT_EQ(AccountOf(Only("exit")).last_call, "MPI_Finalize");
}

TEST_F(Traced, AgingCountsAGrowingTraceAndRemovesOnlyAnAbandonedOne) {
  BackgroundCommand job(Job({"bursts=20", "ready", "await=1"}));
  AwaitReady(job);
  const fs::path own = store::GrowingTracesIn(work()).at(0).path;
  const fs::path abandoned = own.native() + "1";
  const fs::path elsewhere = own.parent_path() / ".tracing_0123456789abcdef_1.1";
  for (const fs::path& file : {own, abandoned, elsewhere}) {
    if (file != own) WriteFile(file, "x");
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  const json jobs = Ask({"prune", work(), "--max-bytes", "1"})["jobs"];
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0]["live"], true);
  EXPECT_GE(jobs[0]["bytes"], 20'000);
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(elsewhere));
  WriteFile("1", "");
  job.Wait();
  ExpectWhole(Only("exit"), 20);
}

class TracedMpi : public MpiTest {};

TEST_P(TracedMpi, HasLargeRingsAndTimesEveryRecord) {
  const Argv steps = {"fill=20000", "0:poll", "1:nap", "1:send=0", "barrier"};
  const Outcome job = RunCommand(
      RecordedJob(work(), mpi(), Placement::kInside, 2, Puppet(steps, mpi()), {"--trace"}));
  ASSERT_TRUE(job.ok()) << job;
  const model::Process rank = Dumps(work(), "exit").at(0);
  EXPECT_GT(rank.threads.at(0).ring_capacity, 32768);
  EXPECT_THAT(AccountOf(rank).missing, IsEmpty());
}

INSTANTIATE_FOR_EACH_MPI(TracedMpi);

}  // namespace
}  // namespace uctrace::test
