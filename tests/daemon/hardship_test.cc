// A daemon that is killed, disks that are full or hang, and segments that lie.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "os/fd.h"
#include "recorder/abi.h"
#include "store/store.h"
#include "tests/daemon/fixture.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;

class ScopedMount {
 public:
  ScopedMount(fs::path place, const char* type, const std::string& options)
      : place_(std::move(place)) {
    fs::create_directory(place_);
    mounted_ = mount(type, place_.c_str(), type, 0, options.c_str()) == 0;
  }
  ~ScopedMount() { umount2(place_.c_str(), MNT_DETACH); }
  ScopedMount(const ScopedMount&) = delete;
  ScopedMount& operator=(const ScopedMount&) = delete;

  bool mounted() const { return mounted_; }

 private:
  fs::path place_;
  bool mounted_ = false;
};

class Hardship : public SettingsTest {
 protected:
  // The pids of all last dumps. Each directory must open with its rings.
  std::multiset<pid_t> WholeDumps() {
    std::multiset<pid_t> pids;
    for (const char* kind : {"exit", "stackcore"}) {
      for (const fs::path& directory : EventDirectories(work(), kind)) {
        std::vector<model::Problem> problems;
        const auto process =
            store::LoadProcess(directory, recorder::Parts::kTablesAndRings, &problems);
        EXPECT_TRUE(process && problems.empty()) << directory;
        if (process) pids.insert(process->dump.pid);
      }
    }
    return pids;
  }

  // Those of dumps, wherever they lie.
  size_t CountFiles(const std::string& name) {
    size_t count = 0;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(work(), error), end; entry != end;
         entry.increment(error)) {
      count += entry->path().filename() == name ? 1 : 0;
    }
    return count;
  }

  // Leaves `free` bytes. The daemon must have nothing to write meanwhile.
  void FillDisk(uint64_t free) {
    const os::ScopedFd ballast(open((work() / "ballast").c_str(), O_WRONLY | O_CREAT, 0600));
    ASSERT_EQ(posix_fallocate(ballast.get(), 0, fs::space(work()).available - free), 0);
  }
};

TEST_F(Hardship, ADaemonKilledAt200RandomInstantsLosesNoRecordAndLeavesNoHalfDirectory) {
  setenv("UCX_TLS", "self", 1);
  std::multiset<pid_t> pids;
  const auto let_one_die = [&](bool fail) {
    BackgroundCommand puppet(Preloaded(Puppet({"ucx", fail ? "_exit=1" : "exit=0"})));
    pids.insert(puppet.pid());
    return puppet.Wait();
  };
  Start("aging.user.max_jobs = 0\nfull_history = true");
  // The instants follow the machine's pace: it grows after a kill that came before the dump.
  std::chrono::duration<double> span = std::chrono::milliseconds(40);
  std::mt19937 random(200);
  int interrupted = 0;
  for (int round = 0; round < 200; ++round) {
    let_one_die(round % 2 == 0);
    std::this_thread::sleep_for(span * std::uniform_real_distribution()(random));
    daemon_->Signal(SIGKILL);
    // systemd kills its workers with it. Otherwise they race with its successor.
    if (round % 4 != 0) {
      for (const pid_t worker : ProcessesNamed("uctraced-worker")) kill(worker, SIGKILL);
    }
    daemon_->Wait();
    const bool early = Count(daemon_->err(), "wrote ") == 0;
    interrupted += early ? 1 : 0;
    span = std::min<std::chrono::duration<double>>(span * (early ? 1.03 : 0.85),
                                                   std::chrono::milliseconds(300));
    daemon_ = StartDaemon(work());
  }
  EXPECT_GT(interrupted, 100);
  ASSERT_TRUE(WaitUntil([] { return Segments().empty(); })) << daemon_->err();
  EXPECT_EQ(WholeDumps(), pids);
  EXPECT_TRUE(WaitUntil([&] { return CountFiles("schedule_tracer_ucp.bin") == pids.size(); }));
}

TEST_F(Hardship, OnAFullDiskARecordWaitsForRoomEvenIfItsSegmentHasNoName) {
  const ScopedMount disk(work(), "tmpfs", "size=4m");
  ForbidSpilling();
  Start("aging.min_free = 0");
  std::multiset<pid_t> pids;
  FillDisk(0);
  const uint64_t all = fs::file_size(work() / "ballast");
  for (const uint64_t free : {0, 4096, 12288}) {
    fs::resize_file(work() / "ballast", all - free);
    BackgroundCommand puppet(Preloaded(Puppet({"fault"})));
    pids.insert(puppet.pid());
    AwaitText(*daemon_, "keeping uctrace.0." + std::to_string(puppet.pid()) + ".");
  }
  EXPECT_THAT(daemon_->err(), HasSubstr("No space left on device"));
  EXPECT_THAT(WholeDumps(), IsEmpty());
  ASSERT_EQ(Segments().size(), pids.size());
  fs::remove(Segments()[0]);  // As when a job's own /dev/shm goes.
  fs::remove(work() / "ballast");
  ASSERT_TRUE(WaitUntil([] { return Ps().empty(); }));
  EXPECT_EQ(WholeDumps(), pids);
  EXPECT_EQ(CountFiles("manifest.json"), pids.size());
  EXPECT_THAT(Segments(), IsEmpty());
}

TEST_F(Hardship, ItLeavesRoomOnTheDiskAndAFailureMayUseMostOfIt) {
  const ScopedMount disk(work(), "tmpfs", "size=16m");
  Start("aging.min_free = 8M");
  FillDisk(4 << 20);
  RunCommand(Preloaded(Puppet({})), {.env = {{"UCTRACE_WORK_PATH", work() / "below/"}}});
  AwaitText(*daemon_, "must stay so (aging.min_free)");
  RunCommand(Preloaded(Puppet({"fault"})));
  AwaitDumps(work(), "stackcore", 1);
  EXPECT_THAT(Dumps(work(), "exit"), IsEmpty());
  AwaitText(*daemon_, "the record was dropped, since the process ended well");
  EXPECT_THAT(Segments(), IsEmpty());
}

TEST_F(Hardship, RootSavesAnotherUsersWaitingDumpElsewhere) {
  if (!CanBecomeOthers()) GTEST_SKIP() << "only root can act as other users";
  const Installation installed(scratch() / "prefix");
  const ScopedMount disk(work(), "tmpfs", "size=1m,mode=755");
  ForbidSpilling();
  Start("");
  FillDisk(0);
  RunCommand(AsUser(kNobody, Preloaded({installed.puppet, "fault"}, installed.agent)));
  AwaitText(*daemon_, "keeping uctrace.65534.");
  EXPECT_TRUE(WaitUntil([] { return Ctl({"dump", "--all", "--work-path", "elsewhere"}).ok(); }));
  EXPECT_EQ(Dumps(scratch() / "elsewhere/user-65534", "stackcore").size(), 1);
}

TEST_F(Hardship, RingsThatItsWorkersHaveNoMemoryForCostOnlyTheEvents) {
  daemon_ = StartDaemon(work());
  const rlimit limit{100 << 20, 100 << 20};
  Check(prlimit(daemon_->pid(), RLIMIT_DATA, &limit, nullptr), "prlimit");
  RunCommand(Preloaded(Puppet({"fill=400000", "fault"})),
             {.env = {{"UCTRACE_BUFFER_SIZE", "128M"}}});
  EXPECT_THAT(AwaitDumps(work(), "stackcore", 1).at(0).dump.notes,
              testing::Contains(HasSubstr("no events")));
  EXPECT_THAT(Ctl({"diagnose", work()}).out, HasSubstr("SIGSEGV"));
}

TEST_F(Hardship, AWorkPathThatHangsHoldsUpNeitherTheJobNorItsDumps) {
  // A FUSE file system whose server never answers.
  const os::ScopedFd server(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  const ScopedMount hung(
      scratch() / "hung", "fuse",
      "fd=" + std::to_string(server.get()) + ",rootmode=40000,user_id=0,group_id=0");
  if (!hung.mounted()) GTEST_SKIP() << "cannot mount a FUSE file system";
  Start("work_path_timeout = 2s");
  const Outcome outcome = RunCommand(Recorded(
      scratch() / "hung/dumps", Mpich().Launch(2, Puppet({"barrier", "1:fault", "pause"}))));
  EXPECT_THAT(outcome.err, HasSubstr("hung/dumps does not answer; used " + work().string()));
  EXPECT_THAT(outcome.err, HasSubstr(PuppetPlace("fault")));
  EXPECT_EQ(Dumps(work(), "stackcore").size(), 2);
}

TEST_F(Hardship, ASegmentThatIsSpoiledCostsItsOwnerThatDumpAndNothingMore) {
  const auto claim = [](int fd, uint64_t used) {
    Check(pwrite(fd, &used, sizeof used, offsetof(abi::Header, used)), "pwrite");
  };
  const std::vector<std::function<void(int)>> spoilers = {
      [](int fd) { Check(ftruncate(fd, 0), "ftruncate"); },
      [](int fd) { Check(ftruncate(fd, 8192), "ftruncate"); },
      [](int fd) { Check(pwrite(fd, std::string(1 << 20, 'x').data(), 1 << 20, 0), "pwrite"); },
      [&](int fd) { claim(fd, UINT64_MAX); },
      [&](int fd) {
        Check(ftruncate(fd, 1 << 30), "ftruncate");
        claim(fd, 1 << 30);
      }};
  Start("stall_timeout = 1");
  for (const auto& spoil : spoilers) {
    BackgroundCommand puppet(Preloaded(Puppet({"ucx", "ready", "pause"})));
    AwaitWatched(*daemon_, AwaitReady(puppet)[0]);
    puppet.Signal(SIGSTOP);
    spoil(os::ScopedFd(open(Segments().at(0).c_str(), O_RDWR)).get());
    EXPECT_EQ(Ctl({"dump", "--pid", std::to_string(puppet.pid())}).exit_code, 1);
    puppet.Signal(SIGKILL);
    ASSERT_TRUE(WaitUntil([] { return Segments().empty(); })) << daemon_->err();
  }
  BackgroundCommand sound(Preloaded(Puppet({"ucx"})));
  AwaitDumps(work(), "exit", 1);
  EXPECT_EQ(WholeDumps(), std::multiset{sound.pid()});
}

TEST_F(Hardship, WhatOnlyLooksLikeASegmentIsLeftAlone) {
  WriteFile("precious", "data");
  fs::create_symlink(scratch() / "precious", "/dev/shm/uctrace.0.1.1");
  ASSERT_EQ(mkfifo("/dev/shm/uctrace.0.1.2", 0600), 0);
  WriteFile("/dev/shm/uctrace.0.1.3", std::string(5000, 'x'));
  RunCommand(Preloaded(Puppet({"ucx"})));
  Start("");
  AwaitDumps(work(), "exit", 1);
  EXPECT_TRUE(WaitUntil([] { return Segments().size() == 3; }));
  EXPECT_EQ(ReadFile("precious"), "data");
}

}  // namespace
}  // namespace uctrace::test
