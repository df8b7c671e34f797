// The writer's promises, held against real deaths, a racing reader and a real full tmpfs.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <random>
#include <set>

#include "recorder/ring_writer.h"
#include "recorder/table_writer.h"
#include "tests/recorder/numbered_writer.h"
#include "tests/support/check.h"
#include "tests/support/command.h"
#include "tests/support/isolated_test.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using recorder::Parts;
using recorder::Segment;
using RingWriter = recorder::RingWriter<abi::RingRecord>;

// A timer's interrupt strikes at any instruction, also when there is no second core to kill from.
void DieIn(int64_t nanoseconds) {
  sigevent event{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
  timer_t timer{};
  const itimerspec when{.it_value = {0, nanoseconds}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) _exit(1);
  timer_settime(timer, 0, &when, nullptr);
}

class Writer : public IsolatedTest {
 protected:
  ~Writer() override { munmap(steps_, sizeof *steps_); }

  pid_t StartWriter(uint32_t capacity, const std::function<void()>& first,
                    const std::function<void()>& ready) {
    *steps_ = 0;
    const pid_t child = Check(fork(), "fork");
    if (child != 0) return child;
    first();
    WriteNumberedForever(capacity, *steps_, ready);
  }

  static int SignalThatEnded(pid_t child) {
    int status = 0;
    Check(waitpid(child, &status, 0), "waitpid");
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  }

  static fs::path OnlySegment() { return fs::directory_iterator("/dev/shm")->path(); }

  static Result<recorder::Snapshot> ReadSegment() {
    const int fd = Check(open(OnlySegment().c_str(), O_RDONLY), "open");
    Result<recorder::Snapshot> snapshot = recorder::TakeSnapshot(fd, Parts::kTablesAndRings);
    close(fd);
    return snapshot;
  }

  static void LimitSharedMemory(const std::string& size) {
    Check(mount("tmpfs", "/dev/shm", "tmpfs", 0, ("size=" + size).c_str()), "mount");
  }

  static void FillSharedMemory() {
    std::ofstream file("/dev/shm/filler");
    while (file) file << std::string(4096, 'x') << std::flush;
  }

  uint64_t steps() const { return recorder::Load(*steps_); }

 private:
  uint64_t* steps_ = static_cast<uint64_t*>(
      mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Writer, AThousandKilledAtRandomInstantsLeaveNoTornAndNoMissingRecord) {
  std::mt19937 random(1);
  int wrapped = 0;
  int within_a_step = 0;
  int within_a_change = 0;
  for (int round = 0; round < 1000; ++round) {
    const uint32_t capacity = 16 << random() % 11;
    const int64_t delay = 1 + random() % 400'000;
    const pid_t writer = StartWriter(
        capacity, [] {}, [&] { DieIn(delay); });
    ASSERT_EQ(SignalThatEnded(writer), SIGKILL);
    const Result<recorder::Snapshot> snapshot = ReadSegment();
    ASSERT_TRUE(snapshot) << snapshot.error().message;
    const NumberedCheck check = CheckNumbered(*snapshot);
    ASSERT_EQ(check.fault, "") << "round " << round;
    ASSERT_THAT(check.end, testing::AnyOf(steps(), steps() + 1));
    ASSERT_EQ(check.end - check.first,
              std::min<uint64_t>(check.end, capacity - abi::kMostUnpublished));
    ASSERT_GE(check.table_steps, steps());
    wrapped += check.first > 0;
    within_a_step += check.end > steps();
    within_a_change += check.unsettled;
    fs::remove(OnlySegment());
  }
  // Else the deaths have not put the promise to the test.
  EXPECT_GT(wrapped, 0);
  EXPECT_GT(within_a_step, 0);
  EXPECT_GT(within_a_change, 0);
}

TEST_F(Writer, KilledWhileItCreatesItsSegmentLeavesASoundOneOrNone) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const int64_t delay = 1 + random() % 600'000;
    const pid_t writer = StartWriter(
        1024, [&] { DieIn(delay); }, [] {});
    ASSERT_EQ(SignalThatEnded(writer), SIGKILL);
    if (fs::is_empty("/dev/shm")) continue;
    if (const Result<recorder::Snapshot> snapshot = ReadSegment()) {
      ASSERT_EQ(CheckNumbered(*snapshot).fault, "");
    } else {
      ASSERT_THAT(snapshot.error().message, testing::StartsWith("not a uctrace segment"));
      ASSERT_EQ(steps(), 0);
    }
    fs::remove(OnlySegment());
  }
}

TEST_F(Writer, AtFullSpeedGivesSnapshotsWithoutATornRecord) {
  for (const uint32_t capacity : {64, 1024, 32768}) {
    const pid_t writer = StartWriter(
        capacity, [] {}, [] {});
    ASSERT_TRUE(WaitUntil([&] { return steps() > capacity; }));
    // Only a snapshot during which the writer moved is a race, and only its records count.
    uint64_t records = 0;
    for (int races = 0; races < 100 || records == 0;) {
      const uint64_t before = steps();
      const Result<recorder::Snapshot> snapshot = ReadSegment();
      const bool raced = steps() != before;
      ASSERT_TRUE(snapshot) << snapshot.error().message;
      const NumberedCheck check = CheckNumbered(*snapshot);
      ASSERT_EQ(check.fault, "") << "capacity " << capacity;
      ASSERT_GE(check.end, before);
      races += raced;
      if (raced) records += check.end - check.first;
    }
    kill(writer, SIGKILL);
    ASSERT_EQ(SignalThatEnded(writer), SIGKILL);
    fs::remove(OnlySegment());
  }
}

TEST_F(Writer, KeepsItsSegmentPrivateAndLockedForAsLongAsItLives) {
  const pid_t writer = StartWriter(
      16, [] { umask(0); }, [] { syscall(SYS_close_range, 3, ~0U, 0); });
  ASSERT_TRUE(WaitUntil([&] { return steps() > 0; }));
  EXPECT_THAT(OnlySegment().filename().string(),
              testing::MatchesRegex("uctrace\\." + std::to_string(geteuid()) + "\\." +
                                    std::to_string(writer) + "\\.[0-9]+"));
  EXPECT_EQ(fs::status(OnlySegment()).permissions(), fs::perms{0600});
  const int fd = Check(open(OnlySegment().c_str(), O_RDONLY), "open");
  EXPECT_EQ(flock(fd, LOCK_SH | LOCK_NB), -1);
  kill(writer, SIGKILL);
  ASSERT_EQ(SignalThatEnded(writer), SIGKILL);
  EXPECT_EQ(flock(fd, LOCK_SH | LOCK_NB), 0);
  close(fd);
}

TEST_F(Writer, OnAFullTmpfsGetsNoSegmentAndLeavesNoFile) {
  LimitSharedMemory("64k");
  FillSharedMemory();
  EXPECT_EQ(Segment().Create(1 << 20), ENOSPC);
  fs::remove("/dev/shm/filler");
  EXPECT_TRUE(fs::is_empty("/dev/shm"));
}

TEST_F(Writer, OnASmallTmpfsGetsASmallerRingAndLeavesMostOfTheRoomToTheJob) {
  LimitSharedMemory("1m");
  Segment segment;
  ASSERT_EQ(segment.Create(8 << 20), 0);
  RingWriter ring;
  ASSERT_TRUE(ring.TryCreate(segment, 32768, 1));
  EXPECT_EQ(ring.capacity(), 2048);
  EXPECT_GE(fs::space("/dev/shm").available, 7 * (1 << 20) / 8);
}

// A page that was not reserved would end this test with SIGBUS.
TEST_F(Writer, OnATmpfsThatFillsUpKeepsWritingWhatItHasAndStopsGrowing) {
  LimitSharedMemory("4m");
  Segment segment;
  ASSERT_EQ(segment.Create(8 << 20), 0);
  RingWriter ring;
  ASSERT_TRUE(ring.TryCreate(segment, 4096, 1));
  FillSharedMemory();
  for (int i = 0; i < 10000; ++i) ring.Append({.time = 1});
  recorder::TableWriter<abi::SiteRow> sites(segment, abi::Table::kSites, 1);
  while (sites.TryAdd({}).row != nullptr) ASSERT_LT(sites.size(), 4096 / sizeof(abi::SiteRow));

  fs::remove("/dev/shm/filler");
  const Result<recorder::Snapshot> snapshot = ReadSegment();
  ASSERT_TRUE(snapshot) << snapshot.error().message;
  EXPECT_EQ(snapshot->chunks.at(0).size(), 4096 - abi::kMostUnpublished);
}

// Growing past it would end this test with SIGXFSZ.
TEST_F(Writer, StaysWithinTheLimitOnFileSize) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{64 << 10, before.rlim_max};
  Segment segment;
  RingWriter ring;
  setrlimit(RLIMIT_FSIZE, &small);
  const bool created = segment.Create(8 << 20) == 0 && ring.TryCreate(segment, 32768, 1);
  setrlimit(RLIMIT_FSIZE, &before);
  ASSERT_TRUE(created);
  EXPECT_EQ(ring.capacity(), 1024);
}

TEST_F(Writer, ChunksBeyondItsFirstMappingReachTheReader) {
  Segment segment;
  ASSERT_EQ(segment.Create(256 << 20), 0);
  constexpr uint32_t kRings = 20;
  for (uint32_t thread = 1; thread <= kRings; ++thread) {
    RingWriter ring;
    ASSERT_TRUE(ring.TryCreate(segment, 16384, thread));
    for (uint32_t i = 0; i < 16384 + thread; ++i) ring.Append({.time = thread});
  }
  const Result<recorder::Snapshot> snapshot = ReadSegment();
  ASSERT_TRUE(snapshot) << snapshot.error().message;
  ASSERT_EQ(snapshot->chunks.size(), kRings);
  for (const recorder::Chunk& chunk : snapshot->chunks) {
    EXPECT_EQ(chunk.header.used, 16384 + chunk.header.thread);
    abi::Record newest;
    std::memcpy(&newest, &chunk.rows[(chunk.size() - 1) * sizeof newest], sizeof newest);
    EXPECT_EQ(newest.time, chunk.header.thread);
  }
}

TEST_F(Writer, GivesRowsUniqueIdsUntilTheTablesBudgetIsSpent) {
  Segment segment;
  ASSERT_EQ(segment.Create(8 << 20), 0);
  segment.SetTableBudget(100'000);
  recorder::TableWriter<abi::SiteRow> threads[] = {{segment, abi::Table::kSites, 1},
                                                   {segment, abi::Table::kSites, 2}};
  std::set<uint32_t> ids;
  while (const uint32_t id = threads[ids.size() % 2].TryAdd({}).id) {
    ASSERT_TRUE(ids.insert(id).second);
  }
  EXPECT_GT(ids.size(), 50'000 / sizeof(abi::SiteRow));
  EXPECT_LE(segment.header().used, sizeof(abi::Header) + 100'000);
  EXPECT_TRUE(RingWriter().TryCreate(segment, 4096, 1));
}

}  // namespace
}  // namespace uctrace::test
