// The agent's tables and heap at sizes far beyond the everyday. tests/diagnose has the verdicts.
#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "recorder/reader.h"
#include "tests/agent/recording.h"
#include "tests/support/check.h"

namespace uctrace::test {
namespace {

using testing::AnyOf;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr char kSource[] = "bursts.c";

using Bursts = StackTest;
INSTANTIATE_FOR_EACH_STACK(Bursts);

// MPI and UCX keep the memory of their own requests, so the job without the agent is the measure.
TEST_P(Bursts, Of200000RequestsLoseNothingAndLeaveNoHeapBehind) {
  const Argv command = {Compile(stack().c, kSource), "requests"};
  const Outcome plain = RunCommand(stack().mpi.Launch(1, command));
  ASSERT_TRUE(plain.ok()) << plain;
  const Recording job = Collect(RunCommand(stack().mpi.Launch(1, Preloaded(command))));
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  EXPECT_LT(std::stol(job.outcome.out), std::stol(plain.out) + 2048) << "KiB";
  EXPECT_THAT(job[0].losses.dropped, Each(0));
  EXPECT_THAT(job[0].requests, IsEmpty());
  EXPECT_EQ(ChannelOf(job[0], 0, 7).received, 200'004);
}

using Growth = IsolatedTest;

TEST_F(Growth, FiftyThousandPeersWithTwoLanesHaveTheirOwnTotalsAndUnusedEndpointsNoRow) {
  const std::string program = Compile({"gcc"}, "many_endpoints.c", {"-luct", "-lucs"});
  const Recording job = Collect(RunCommand(Preloaded({program})));
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  EXPECT_THAT(job[0].losses.dropped, Each(0));
  std::map<uint64_t, int> endpoints_by_messages;
  for (const model::Traffic& row : job[0].traffic) {
    ASSERT_NE(job[0].uct_endpoints.at(row.endpoint).remote_address, 0);
    ++endpoints_by_messages[row.count];
  }
  EXPECT_THAT(endpoints_by_messages, ElementsAre(Pair(1, 33334), Pair(2, 33334), Pair(3, 33332)));
  EXPECT_LT(job[0].uct_endpoints.size(), 101'024);
}

TEST_F(Growth, TotalsAreExactWhereverARankStopsWhileItRetiresTags) {
  const std::string program = Compile({"mpicc.mpich"}, kSource);
  BackgroundCommand job(Preloaded({program, "stopped"}, {"UCX_TLS=self"}));
  for (int round = 0; round < 100; ++round) {
    siginfo_t stop{};
    ASSERT_TRUE(WaitUntil([&] {
      Check(waitid(P_PID, job.pid(), &stop, WSTOPPED | WEXITED | WNOWAIT | WNOHANG), "waitid");
      return stop.si_pid != 0;
    }));
    ASSERT_EQ(stop.si_code, CLD_STOPPED) << job.err();
    const int fd = Check(open(Segments().at(0).c_str(), O_RDONLY | O_CLOEXEC), "open");
    const auto snapshot = recorder::TakeSnapshot(fd, recorder::Parts::kTables);
    close(fd);
    job.Signal(SIGCONT);
    const model::Process rank = *recorder::Decode(*snapshot);
    ASSERT_EQ(rank.losses.malformed, 0);
    model::Channel all;
    for (const model::Channel& channel : rank.channels) {
      all.sends += channel.sends;
      all.received += channel.received;
    }
    // A call is counted on its site just before its message is.
    std::map<std::string, uint64_t> calls = CallCounts(rank);
    ASSERT_THAT(calls["MPI_Send"] - all.sends, AnyOf(0, 1)) << "round " << round;
    ASSERT_THAT(calls["MPI_Wait"] - all.received, AnyOf(0, 1)) << "round " << round;
    ASSERT_GT(ChannelOf(rank, 0, kMergedTags).sends, 0);
  }
}

}  // namespace
}  // namespace uctrace::test
