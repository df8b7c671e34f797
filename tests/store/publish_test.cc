// What an event directory looks like, and that it gives back what was put in.
#include <gmock/gmock.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

#include "model/facts.h"
#include "store/format/section_file.h"
#include "store/store.h"
#include "tests/support/check.h"
#include "tests/support/isolated_test.h"
#include "tests/support/product.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using model::DumpKind;
using recorder::Parts;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr model::TimeNs kStart = SegmentBuilder::kStartTime;

model::Dump Crash() {
  const model::Frame inlined{
      0x5555'0000'1234, false, 0, {{"store", "/src/grid.h", 9}, {"step", "/src/main.c", 40}}};
  return {.kind = DumpKind::kStackcore,
          .reason = model::DumpReason::kEnded,
          .time = kStart + 1'234'567'000,
          .uid = 500,
          .death = model::Death{.signal = SIGSEGV, .time = kStart + 10'000, .order = 1},
          .stall_timeout = 300,
          .last_progress = kStart + 5,
          .stacks = {{1000, "app", {inlined, {0x77}}, "the window ends"}},
          .notes = {"a note"}};
}

std::vector<std::string> NamesIn(const fs::path& directory) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(directory)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class Publishing : public IsolatedTest {
 protected:
  Publishing() {
    setenv("TZ", "UTC0", 1);
    tzset();
  }
  ~Publishing() override { umount2(work().c_str(), MNT_DETACH); }

  void MountWork(uint64_t flags, const char* options) {
    fs::create_directory(work());
    Check(mount("tmpfs", work().c_str(), "tmpfs", flags, options), "mount");
  }

  static void ExpectUnwritable(const fs::path& path, const std::string& cause) {
    const auto names_both = AllOf(HasSubstr("work path " + path.string()), HasSubstr(cause));
    EXPECT_THAT([&] { SampleRank().Publish(path); },
                testing::ThrowsMessage<std::runtime_error>(names_both));
    const Status checked = store::CheckWritable(path);
    ASSERT_FALSE(checked);
    EXPECT_THAT(checked.error().message, names_both);
  }
};

TEST_F(Publishing, NamesDirectoriesAndFilesAfterTheProcessAndKeepsThemPrivate) {
  SegmentBuilder rank = SampleRank();
  rank.header().loader_pgid = 77;
  rank.header().loader_pid = 88;
  const mode_t mask = umask(0);
  const fs::path directory = rank.Publish(work(), Crash());
  umask(mask);
  EXPECT_EQ(directory, work() / "atrace/trace_77_88_20231114221320000000" /
                           "stackcore_event_1000_20231114221321234567");
  EXPECT_THAT(NamesIn(directory),
              ElementsAre("manifest.json", "schedule_tracer_mpi.bin", "schedule_tracer_mpi.txt",
                          "schedule_tracer_ucp.bin", "schedule_tracer_ucp.txt",
                          "schedule_tracer_uct.bin", "schedule_tracer_uct.txt",
                          "stackcore_tracer_11_1000_app_20231114221321234567.txt"));
  EXPECT_EQ(NamesIn(work() / "atrace").size(), 1);
  for (const auto& entry : fs::recursive_directory_iterator(work())) {
    EXPECT_EQ(entry.status().permissions(), fs::perms(entry.is_directory() ? 0700 : 0600)) << entry;
  }
}

TEST_F(Publishing, WritesRecordsAsText) {
  const fs::path directory = SampleRank().Publish(work(), Crash());
  EXPECT_EQ(ReadFile(directory / "schedule_tracer_mpi.txt"), R"(
2023-11-14 22:13:20.000.001 -- /opt/app/bin/app (pid 1000 on node0), rank 0 of 2: 4 mpi records
2023-11-14 22:13:20.000.001 [1000] MPI_Send           8 B to rank 1, tag 1, on MPI_COMM_WORLD, took 120 ns (at halo.c:17)
2023-11-14 22:13:20.000.002 [1000] MPI_Send           8 B to rank 1, tag 2, on MPI_COMM_WORLD, took 120 ns (at halo.c:17)
2023-11-14 22:13:20.000.003 [1000] MPI_Send           8 B to rank 1, tag 3, on MPI_COMM_WORLD, took 120 ns (at halo.c:17)
2023-11-14 22:13:20.000.004 [1000] error MPI_ERR_RANK in MPI_Send(dest=99): invalid rank
2023-11-14 22:13:20.000.008 [1000] MPI_Wait           1 request, on MPI_COMM_WORLD, not returned after 2.0 us (at halo.c:19)
2023-11-14 22:13:20.000.010 -- killed by SIGSEGV
)" + 1);
  EXPECT_THAT(ReadFile(directory / "schedule_tracer_uct.txt"),
              HasSubstr("\n2023-11-14 22:13:20.000.003 [1000] uct_ep_am_short    8 B, id 2 "
                        "(ucp_eager_only_handler), endpoint 1, over sysv/memory "
                        "(in MPI_Send at halo.c:17)\n"));
}

TEST_F(Publishing, WritesACrashAsText) {
  const fs::path directory = SampleRank().Publish(work(), Crash());
  EXPECT_EQ(ReadFile(directory / NamesIn(directory).back()), R"([process]
program: /opt/app/bin/app
host: node0
pid: 1000
rank: 0 of 2
started: 2023-11-14 22:13:20.000.000
died: 2023-11-14 22:13:20.000.010
end: killed by SIGSEGV
signal: 11 (SIGSEGV), code 1
tid: 1000
fault address: 0x10
thread 1000: inside MPI_Wait at halo.c:19
module: 0x0000555500000000 /opt/app/bin/app (build id deadbeef)
note: a note

[stack]
#00 0x0000555500001234 0x0000555500000000 /opt/app/bin/app (step)
    at /src/grid.h:9, in inlined store
    at /src/main.c:40
#01 0x0000000000000077 0x0000000000000000 ?? (??)
cut short: the window ends

[maps]
555500000000-555501000000 /opt/app/bin/app
)");
}

TEST_F(Publishing, KeepsAProgramsNameTextInEveryFile) {
  SegmentBuilder rank = SampleRank();
  rank.SetFact(fact::kProgram, "/tmp/a b\n[stack]\x1b[2J\xff\"");
  const fs::path directory = rank.Publish(work(), Crash());
  EXPECT_THAT(NamesIn(directory).back(), testing::MatchesRegex("[a-zA-Z0-9_]+\\.txt"));
  for (const std::string& name : NamesIn(directory)) {
    if (name.ends_with(".bin")) continue;
    EXPECT_THAT(ReadFile(directory / name),
                AllOf(HasSubstr("\\n[stack]\\"), Not(HasSubstr("\x1b"))));
  }
  EXPECT_EQ(store::Scan({work()})->problems.size(), 0);
  EXPECT_EQ(store::LoadProcess(directory, Parts::kTables)->Fact(fact::kProgram),
            rank.Decode().Fact(fact::kProgram));
}

TEST_F(Publishing, GivesBackWhatWasPutIn) {
  SegmentBuilder rank = SampleRank();
  const uint32_t site = rank.Site("MPI_Send", "/src/other.c", 5);
  rank.AddThread({.tid = 1001});
  for (int tag = 0; tag < 1500; ++tag) rank.Append(rank.Call(site, 2000 + tag, 1, tag), 2);
  model::Dump dump = Crash();
  dump.death.reset();
  const fs::path directory = rank.Publish(work(), dump);

  const Result<model::Process> whole = store::LoadProcess(directory, Parts::kTablesAndRings);
  ASSERT_TRUE(whole) << whole.error().message;
  EXPECT_EQ(whole->events.size(), 10 + 1021);
  EXPECT_EQ(Inspect(*whole), Inspect(rank.Decode(dump)));
  EXPECT_EQ(whole->facts, rank.Decode().facts);

  const Result<model::Process> tables = store::LoadProcess(directory, Parts::kTables);
  ASSERT_TRUE(tables) << tables.error().message;
  model::Process without_events = rank.Decode(dump);
  without_events.events.clear();
  EXPECT_EQ(Inspect(*tables), Inspect(without_events));
}

TEST_F(Publishing, GivesBackTheObserversAccount) {
  const fs::path directory = SampleRank().Publish(work(), Crash());
  const model::Dump dump = store::LoadProcess(directory, Parts::kTables)->dump;
  EXPECT_EQ(dump.directory, directory);
  EXPECT_EQ(dump.kind, DumpKind::kStackcore);
  EXPECT_EQ(dump.time, Crash().time);
  EXPECT_EQ(dump.uid, 500);
  EXPECT_EQ(dump.death.value().signal, SIGSEGV);
  EXPECT_EQ(dump.death.value().exit_code, std::nullopt);
  EXPECT_EQ(dump.death.value().order, 1);
  EXPECT_EQ(dump.stall_timeout, 300);
  EXPECT_EQ(dump.last_progress, kStart + 5);
  EXPECT_EQ(dump.stacks.at(0).frames.at(0).locations.at(1).function, "step");
  EXPECT_EQ(dump.stacks.at(0).cut_short, "the window ends");
  EXPECT_THAT(dump.notes, ElementsAre("a note"));
}

TEST_F(Publishing, NeverStoresTheWindowOfTheStack) {
  const fs::path directory = SampleRank().Publish(work(), Crash());
  const auto file = store::SectionFile::Open(directory / "schedule_tracer_mpi.bin");
  const std::string tables = *file->Read(store::SectionKind::kTables);
  EXPECT_NE(tables.find("ucp_eager_only_handler"), std::string::npos);
  EXPECT_EQ(tables.find(kSampleStackBytes), std::string::npos);
}

TEST_F(Publishing, TwoDumpsOfOneInstantBothStay) {
  EXPECT_NE(SampleRank().Publish(work()), SampleRank().Publish(work()));
  EXPECT_EQ(EventDirectories(work(), "schedule").size(), 2);
}

TEST_F(Publishing, AWriterThatIsKilledLeavesOnlyWholeDirectories) {
  MountWork(0, "");
  const SegmentBuilder rank = SampleRank();
  for (size_t round = 1; round <= 20; ++round) {
    const size_t before = EventDirectories(work(), "schedule").size();
    const pid_t writer = Check(fork(), "fork");
    if (writer == 0) {
      for (model::TimeNs time = kStart + round * 1'000'000'000;; time += 1000) {
        rank.Publish(work(), {.time = time});
      }
    }
    ASSERT_TRUE(WaitUntil([&] { return EventDirectories(work(), "schedule").size() > before; }));
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
  }
  EXPECT_EQ(store::Scan({work()})->problems.size(), 0);
  for (const fs::path& directory : EventDirectories(work(), "schedule")) {
    ASSERT_EQ(NamesIn(directory).size(), 7);
    ASSERT_THAT(store::LoadProcess(directory, Parts::kTablesAndRings)->dump.notes, ElementsAre());
  }
}

TEST_F(Publishing, ClearsAwayOnlyStagingsThatWereAbandonedLongAgo) {
  for (const char* name : {".staging_new", ".staging_old", "notes"}) {
    const fs::path path = work() / "atrace" / name;
    WriteFile(path / "file", "");
    if (path.filename() == ".staging_new") continue;
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(48));
  }
  ASSERT_TRUE(store::CheckWritable(work()));
  EXPECT_THAT(NamesIn(work() / "atrace"), ElementsAre(".staging_new", "notes"));
}

TEST_F(Publishing, NamesTheCauseOfAnUnwritableWorkPath) {
  WriteFile(scratch() / "file", "mine");
  ExpectUnwritable(scratch() / "file/below", "Not a directory");
  ExpectUnwritable(scratch() / "file", "Not a directory");
  ExpectUnwritable("", "empty");
  MountWork(MS_RDONLY, "");
  ExpectUnwritable(work(), "Read-only file system");
}

TEST_F(Publishing, OnAFullDiskLeavesNothingBehind) {
  MountWork(0, "size=16k");
  EXPECT_THROW(SampleRank().Publish(work()), std::runtime_error);
  EXPECT_THAT(NamesIn(work() / "atrace"), ElementsAre());
  WriteFile(work() / "filler", std::string(16 << 10, 'x'));
  ExpectUnwritable(work(), "No space left on device");
}

}  // namespace
}  // namespace uctrace::test
