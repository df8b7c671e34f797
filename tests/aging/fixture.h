// Work paths with made-up jobs in them, written as a daemon writes them.
#pragma once

#include <gmock/gmock.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>

#include "config/settings.h"
#include "model/facts.h"
#include "recorder/clock.h"
#include "store/store.h"
#include "store/write/host_notes.h"
#include "tests/support/check.h"
#include "tests/support/product.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {

inline constexpr int kAlice = 60001;
inline constexpr int kBob = 60002;

struct MadeUpJob {
  std::string name;  // Its id, key and program.
  int hours_ago = 0;
  bool failed = false;  // Then its last rank has crashed, and the others ended well.
  int ranks = 2;
};

class AgingTest : public IsolatedTest {
 protected:
  AgingTest() { Check(chmod(scratch().c_str(), 0755), "chmod"); }
  ~AgingTest() override { umount2(work().c_str(), MNT_DETACH); }

  // A rank of this host.
  static SegmentBuilder RankOf(const MadeUpJob& job, int rank) {
    SegmentBuilder process(rank, job.ranks, job.name);
    process.SetFact(fact::kHost, store::OwnHost());
    process.SetFact(fact::kJobName, job.name);
    process.SetFact(fact::kProgram, job.name);
    const uint64_t start =
        recorder::ReadNs(CLOCK_REALTIME) - job.hours_ago * 3600 * config::kSecond;
    process.header().start.realtime_ns = process.header().loader_time_ns = start;
    process.snapshot().taken = {1000, 1000, start + 1000};
    process.header().mpi_phase = MpiPhase::kFinalized;
    return process;
  }

  static std::filesystem::path RecordRank(const std::filesystem::path& work, const MadeUpJob& job,
                                          int rank) {
    const bool crashed = job.failed && rank + 1 == job.ranks;
    return RankOf(job, rank).Publish(
        work, {.kind = crashed ? model::DumpKind::kStackcore : model::DumpKind::kExit,
               .reason = model::DumpReason::kEnded,
               .death = crashed ? model::Death{.signal = SIGSEGV} : model::Death{.exit_code = 0}});
  }

  // Returns the directory of its last rank.
  static std::filesystem::path Record(const std::filesystem::path& work, const MadeUpJob& job) {
    std::filesystem::path directory;
    for (int rank = 0; rank < job.ranks; ++rank) directory = RecordRank(work, job, rank);
    return directory;
  }

  // In the user's folder of the node's work path, which it returns.
  std::filesystem::path RecordAs(int uid, const std::vector<MadeUpJob>& jobs) {
    const std::filesystem::path folder = config::UserFolder(work(), uid);
    for (const MadeUpJob& job : jobs) Record(folder, job);
    Check(chmod(work().c_str(), 0755), "chmod");
    EXPECT_TRUE(
        RunCommand({"chown", "-R", std::to_string(uid) + ":" + std::to_string(uid), folder}).ok());
    return folder;
  }

  // Oldest first. Each must be whole.
  static std::vector<std::string> JobsIn(const std::filesystem::path& path) {
    const Result<store::Catalog> catalog = store::Scan({path});
    if (!catalog) throw std::runtime_error(catalog.error().message);
    EXPECT_EQ(catalog->problems.size(), 0);
    std::vector<std::string> ids;
    for (const store::JobEntry& job : catalog->jobs) {
      EXPECT_GE(std::ssize(job.dumps), job.world_size) << job.id;
      ids.push_back(job.id);
    }
    return ids;
  }

  static void BeHost(std::string_view name) {
    Check(sethostname(name.data(), name.size()), "sethostname");
  }

  static Argv As(int uid, const Argv& command) {
    const std::string id = std::to_string(uid);
    return Concat({{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, command});
  }
};

class AgingOfUsersTest : public AgingTest {
 protected:
  void SetUp() override {
    if (!RunCommand(As(kAlice, {"true"})).ok()) GTEST_SKIP() << "needs root";
  }
};

}  // namespace uctrace::test
