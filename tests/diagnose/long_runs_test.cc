// A verdict and the totals are as good after a long run as after a short one.
#include <gmock/gmock.h>

#include "tests/daemon/fixture.h"
#include "tests/diagnose/case.h"

namespace uctrace::test {
namespace {

using model::Process;
using testing::Each;
using testing::ElementsAre;
using testing::SizeIs;

class LongRuns : public MpiTest {
 protected:
  // Returns ranks 0 and 1, which must have been blamed while they lived and after they were killed.
  std::vector<Process> Deadlock(const std::string& name, const std::string& phrase) const {
    const Case one = {"long_runs", name, "deadlock", {0, 1}, phrase};
    BackgroundCommand job(RecordedScenario(work(), mpi(), ScenarioOf(one.program, name, "faulty")),
                          {.env = {{"OMPI_MCA_odls_base_sigkill_timeout", "0"}}});
    AwaitLiveVerdict(work(), one);
    ExpectFinding(KillAll(work(), job), one, one.kind);
    std::vector<Process> ranks = Dumps(work(), "stackcore");
    EXPECT_THAT(ranks, SizeIs(kRanks));
    ranks.resize(std::min<size_t>(ranks.size(), 2));
    for (const Process& rank : ranks) EXPECT_THAT(rank.losses.dropped, Each(0));
    return ranks;
  }
};
INSTANTIATE_FOR_EACH_MPI(LongRuns);

uint64_t Calls(const Process& process, std::string_view op) {
  uint64_t count = 0;
  for (const model::Site& site : process.sites) {
    if (process.op(site.op).name == op) count += site.count;
  }
  return count;
}

// Sends, their bytes, receives and their bytes, over all communicators and tags.
std::array<uint64_t, 4> TotalsWith(const Process& process, int32_t peer) {
  std::array<uint64_t, 4> totals{};
  for (const model::Channel& row : process.channels) {
    if (row.peer != peer) continue;
    totals = {totals[0] + row.sends, totals[1] + row.sent_bytes, totals[2] + row.received,
              totals[3] + row.received_bytes};
  }
  return totals;
}

void ExpectIntsToItself(const Process& rank, const char* op, uint64_t count) {
  EXPECT_EQ(Calls(rank, op), count);
  EXPECT_THAT(TotalsWith(rank, rank.rank), ElementsAre(count, 4 * count, count, 4 * count));
}

TEST_P(LongRuns, WithARequestOnACommunicatorThatWasFreedLongAgo) {
  Deadlock("awaited_on_freed", "tag 7");
}

TEST_P(LongRuns, AMessageThatAFreedReceiveMayHaveTakenIsNoNearMiss) {
  Deadlock("freed_receive", "tag 2");
  EXPECT_THAT(DiagnoseWork(work()).text, testing::Not(testing::HasSubstr("tag 1")));
}

TEST_P(LongRuns, WithANewTagForEveryMessage) {
  for (const Process& rank : Deadlock("many_tags", "Neither has posted a receive")) {
    const uint64_t small = rank.rank == 0 ? 7001 : 7000;
    EXPECT_EQ(Calls(rank, "MPI_Send"), small + 1);
    EXPECT_EQ(Calls(rank, "MPI_Recv"), 7000);
    EXPECT_THAT(TotalsWith(rank, 1 - rank.rank),
                ElementsAre(small + 1, 4 * small + (4 << 20), 7000, 28000));
    EXPECT_THAT(rank.retired_tags, SizeIs(1));
  }
}

TEST_P(LongRuns, WithManyFreedCommunicators) {
  for (const Process& rank : Deadlock("freed_comms", "Neither has posted a receive")) {
    ExpectIntsToItself(rank, "MPI_Sendrecv", 20'000);
    EXPECT_EQ(Calls(rank, "MPI_Barrier"), 20'000);
    EXPECT_LT(rank.comms.size(), 100);
    EXPECT_LT(rank.channels.size(), 1000);
    EXPECT_LT(rank.collective_sites.size(), 1000);
  }
}

TEST_P(LongRuns, WithManyLiveCommunicators) {
  const uint64_t live = mpi().name == Mpich().name ? 2000 : 10'000;
  for (const Process& rank : Deadlock("live_comms", "Neither has posted a receive")) {
    ExpectIntsToItself(rank, "MPI_Sendrecv", live);
    EXPECT_THAT(rank.comms, SizeIs(live + 3));
  }
}

TEST_P(LongRuns, WithABurstOfRequests) {
  for (const Process& rank : Deadlock("burst", "its request, not matched")) {
    ExpectIntsToItself(rank, "MPI_Send", 200'000);
    EXPECT_THAT(rank.requests, SizeIs(1));
  }
}

TEST_P(LongRuns, WithThreadsThatCameAndWent) {
  for (const Process& rank : Deadlock("past_threads", "have waited for each other")) {
    ExpectIntsToItself(rank, "MPI_Sendrecv", 500);
    EXPECT_EQ(std::ranges::count(rank.threads, false, &model::Thread::helper), 101);
  }
}

TEST_P(LongRuns, WithManyCallSites) {
  for (const Process& rank : Deadlock("many_sites", "have waited for each other")) {
    std::map<std::string, int> sites;
    for (const model::Site& site : rank.sites) {
      if (site.count == 1 && site.frame.pc != 0) ++sites[rank.op(site.op).name];
    }
    EXPECT_EQ(sites["MPI_Barrier"], 10'000);
    EXPECT_EQ(sites["MPI_Wait"], 10'000);
  }
}

}  // namespace
}  // namespace uctrace::test
