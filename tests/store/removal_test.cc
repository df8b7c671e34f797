// Writing and removing dumps, cut short at every step, and the bound on `schedule` directories.
#include "store/retention/removal.h"

#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>

#include "store/write/staging.h"
#include "tests/support/check.h"
#include "tests/support/isolated_test.h"
#include "tests/support/product.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

// A child that stands still before one of its system calls.
class HaltedChild {
 public:
  HaltedChild(int calls, const std::function<void()>& work) : pid_(Check(fork(), "fork")) {
    if (pid_ == 0) {
      try {
        Check(ptrace(PTRACE_TRACEME), "ptrace");
        raise(SIGSTOP);
        work();
      } catch (const std::exception&) {
        _exit(1);
      }
      _exit(0);
    }
    waitpid(pid_, &status_, 0);
    for (int stops = 0; stops <= 2 * calls && halted(); ++stops) Resume(PTRACE_SYSCALL);
  }

  bool halted() const { return WIFSTOPPED(status_); }  // Else it made fewer calls.

  void Kill() {
    kill(pid_, SIGKILL);
    waitpid(pid_, &status_, 0);
  }

  bool Finishes() {
    if (halted()) Resume(PTRACE_DETACH);
    return status_ == 0;
  }

 private:
  void Resume(__ptrace_request how) {
    Check(ptrace(how, pid_, nullptr, nullptr), "ptrace");
    waitpid(pid_, &status_, 0);
  }

  pid_t pid_;
  int status_ = 0;
};

class Removing : public IsolatedTest {
 protected:
  Removing() {
    fs::create_directory(work());
    Check(mount("tmpfs", work().c_str(), "tmpfs", 0, "size=8m,nr_inodes=1000"), "mount");
  }
  ~Removing() override { umount2(work().c_str(), MNT_DETACH); }

  void Empty() {
    for (const char* folder : {"atrace", ".nodes"}) fs::remove_all(work() / folder);
  }

  size_t WholeDumps() {
    const std::vector<fs::path> dumps = EventDirectories(work(), "schedule");
    for (const fs::path& dump : dumps) {
      EXPECT_EQ(std::distance(fs::directory_iterator(dump), {}), 7);
      std::vector<model::Problem> problems;
      EXPECT_TRUE(store::LoadProcess(dump, recorder::Parts::kTablesAndRings, &problems));
      EXPECT_EQ(problems.size(), 0);
    }
    EXPECT_EQ(store::Scan({work()})->problems.size(), 0);
    return dumps.size();
  }

  size_t Stagings() {
    std::error_code absent;
    return std::ranges::count_if(
        fs::directory_iterator(work() / "atrace", absent),
        [](const fs::path& path) { return path.filename().native()[0] == '.'; });
  }

  void Sweep() { store::RemoveStaleStagings(work() / "atrace"); }

  const SegmentBuilder rank_ = SampleRank();
};

TEST_F(Removing, AWriterKilledAtAnyStepLeavesAWholeDumpOrWhatTheNextOneClearsAway) {
  std::set<std::pair<size_t, size_t>> dumps_and_stagings;
  for (int step = 0; !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    Empty();
    HaltedChild writer(step, [&] { rank_.Publish(work()); });
    if (!writer.halted()) break;
    writer.Kill();
    dumps_and_stagings.emplace(WholeDumps(), Stagings());
    ASSERT_TRUE(store::CheckWritable(work()));
    EXPECT_EQ(Stagings(), 0);
  }
  EXPECT_THAT(dumps_and_stagings, ElementsAre(std::pair(0, 0), std::pair(0, 1), std::pair(1, 0)));
}

TEST_F(Removing, ClearingAwayAtAnyStepOfAWriterDoesNotCostItsDump) {
  int with_staging = 0;
  for (int step = 0; !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    Empty();
    HaltedChild writer(step, [&] { rank_.Publish(work()); });
    if (!writer.halted()) break;
    Sweep();
    with_staging += Stagings();
    // As aging does with a trace directory that is empty.
    std::error_code absent;
    for (const fs::path& path : fs::directory_iterator(work() / "atrace", absent)) {
      if (path.filename().native().starts_with("trace_")) rmdir(path.c_str());
    }
    EXPECT_TRUE(writer.Finishes());
    EXPECT_EQ(WholeDumps(), 1);
  }
  EXPECT_GT(with_staging, 0);
}

// Its lock would not be seen from here.
TEST_F(Removing, AnotherHostsStagingStaysForADay) {
  const fs::path staging = work() / "atrace" / (store::OwnStagingPrefix() + "abcdef");
  WriteFile(staging / "manifest.json", "");
  Check(sethostname("other", 5), "sethostname");
  for (const size_t left : {1, 0}) {
    fs::last_write_time(staging, fs::last_write_time(staging) - std::chrono::hours(23));
    Sweep();
    EXPECT_EQ(Stagings(), left);
  }
}

TEST_F(Removing, KilledAtAnyStepLeavesOnlyWholeDumpsInSight) {
  std::set<size_t> left;
  for (int step = 0; !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    Empty();
    const std::vector<fs::path> job = {rank_.Publish(work()), SampleRank(1).Publish(work())};
    HaltedChild remover(step, [&] { static_cast<void>(store::RemoveDumps(job)); });
    if (!remover.halted()) break;
    remover.Kill();
    left.insert(WholeDumps());
    Sweep();
    EXPECT_EQ(Stagings(), 0);
  }
  EXPECT_THAT(left, ElementsAre(0, 1, 2));
  EXPECT_TRUE(fs::is_empty(work() / "atrace"));
}

TEST_F(Removing, ADiskThatFillsAtAnyStepHasAWholeDumpOrNone) {
  for (const auto& [option, unit] : {std::pair("size=", 4096), std::pair("nr_inodes=", 1)}) {
    int room = 1;
    while (WholeDumps() == 0) {
      Empty();
      const std::string options = option + std::to_string(++room * unit);
      Check(mount(nullptr, work().c_str(), nullptr, MS_REMOUNT, options.c_str()), options);
      try {
        rank_.Publish(work());
        ASSERT_EQ(WholeDumps(), 1);
      } catch (const std::runtime_error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr("No space left on device"));
        ASSERT_EQ(WholeDumps(), 0);
      }
      EXPECT_EQ(Stagings(), 0);
    }
    EXPECT_GE(room, 7) << "a dump has seven files";
    EXPECT_TRUE(store::RemoveDumps(EventDirectories(work(), "schedule")));
    Check(mount(nullptr, work().c_str(), nullptr, MS_REMOUNT, "size=8m"), "remount");
  }
}

TEST_F(Removing, TheOldestSchedulesGoButEachProcessesFirstAndNewest) {
  std::vector<fs::path> dumps;
  model::TimeNs time = SegmentBuilder::kStartTime;
  for (const int32_t pid : {7, 7, 9, 7, 7, 7}) {
    dumps.push_back(rank_.Publish(work(), {.time = time += 1000, .pid = pid}));
  }
  const fs::path trace = dumps[0].parent_path();
  const fs::path exit =
      rank_.Publish(work(), {.kind = model::DumpKind::kExit, .time = 1, .pid = 8});
  WriteFile(trace / "schedule_event_7_1/manifest.json", "the user's");
  const auto left = [&] {
    std::string text;
    for (const fs::path& dump : dumps) text += fs::exists(dump) ? 'x' : '.';
    return text;
  };
  for (const auto& [limit, expected] :
       {std::pair(6, "xxxxxx"), std::pair(4, "x.x.xx"), std::pair(1, "x.x..x")}) {
    ASSERT_TRUE(store::AgeSchedules(trace, limit));
    EXPECT_EQ(left(), expected);
  }
  EXPECT_TRUE(fs::exists(exit));
  EXPECT_EQ(ReadFile(trace / "schedule_event_7_1/manifest.json"), "the user's");
  EXPECT_EQ(Stagings(), 0);
}

}  // namespace
}  // namespace uctrace::test
