// late-rank and serialization, at the edges that real runs do not give at will.
#include <gmock/gmock.h>

#include "analysis/findings/rules.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::FindLateRanks;
using analysis::FindSerialization;
using model::DurationNs;
using model::Job;
using model::Process;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint64_t kSteps = 100;

// Each rank makes kSteps of these, and spends the given milliseconds of its 10 s in them.
void AddCollectives(Job& job, std::string_view op, const std::vector<DurationNs>& milliseconds,
                    uint32_t comm = kWorldComm) {
  for (size_t rank = 0; rank < milliseconds.size(); ++rank) {
    if (milliseconds[rank] < 0) continue;
    Process& process = job.processes[rank];
    const DurationNs time = milliseconds[rank] * kMs;
    const auto first = process.collective_sites.size() + 1;
    const model::SiteId site = AddSite(process, op, 10 * first, kSteps, time);
    process.collective_sites.push_back(
        {{OpNamed(op)}, comm, site, first, kSteps, kSteps, time, time / DurationNs{kSteps}});
    if (comm != kWorldComm) process.comms.push_back({.comm = comm, .identity = comm});
  }
}

Job Waiting(std::string_view op, const std::vector<DurationNs>& milliseconds) {
  Job job = FinishedJob(milliseconds.size());
  AddCollectives(job, op, milliseconds);
  return job;
}

std::vector<size_t> Late(const Job& job) { return Apply(FindLateRanks, job).culprits; }

TEST(LateRank, IsNamedWithWhatItCostTheOthers) {
  const auto finding = Apply(FindLateRanks, Waiting("MPI_Allreduce", {4100, 4100, 100, 4100}));
  EXPECT_THAT(finding.culprits, ElementsAre(2));
  EXPECT_THAT(finding.summary, HasSubstr("cost ranks 0-1,3 a total of 12.0 s, 40% of their run"));
  EXPECT_EQ(finding.evidence[0].site, "app.c:10");
  EXPECT_EQ(finding.evidence[0].note, "late by 4.0 s over 100 collectives");
}

TEST(LateRank, MayBeSeveralButNotMost) {
  EXPECT_THAT(Late(Waiting("MPI_Barrier", {4000, 10, 4000, 20})), ElementsAre(1, 3));
  EXPECT_THAT(Late(Waiting("MPI_Barrier", {9000, 10, 30, 20})), IsEmpty());
}

TEST(LateRank, IsFoundBesideAnIdleMaster) {
  EXPECT_THAT(Late(Waiting("MPI_Barrier", {9900, 2000, 2000, 10})), ElementsAre(3));
}

TEST(LateRank, IsNotFoundInNoiseOrTrifles) {
  EXPECT_THAT(Late(Waiting("MPI_Barrier", {9000, 7000, 8000, 5500})), IsEmpty());
  EXPECT_THAT(Late(Waiting("MPI_Barrier", {500, 0})), IsEmpty());
  Job brief = FinishedJob(2, 100 * kMs);
  AddCollectives(brief, "MPI_Barrier", {90, 0});
  EXPECT_THAT(Late(brief), IsEmpty());
}

TEST(LateRank, IsNotFoundInOneLongWait) {
  Job job = Waiting("MPI_Bcast", {0, 8000});
  EXPECT_THAT(Late(job), ElementsAre(0));
  job.processes[1].collective_sites[0].longest = 7990 * kMs;
  EXPECT_THAT(Late(job), IsEmpty());
}

TEST(LateRank, ARootMayWaitForItsContributors) {
  EXPECT_THAT(Late(Waiting("MPI_Reduce", {9000, 1})), IsEmpty());
  EXPECT_THAT(Late(Waiting("MPI_Gather", {9000, 1, 1, 1})), IsEmpty());
}

TEST(LateRank, AmongContributorsIsTheOneThatWorkedLonger) {
  Job job = Waiting("MPI_Reduce", {5000, 1, 1, 1});
  // They ran ahead, and waited for the rest in MPI_Finalize.
  for (const int rank : {1, 3}) AddSite(job.processes[rank], "MPI_Finalize", 99, 1, 5 * kSecond);
  EXPECT_THAT(Late(job), ElementsAre(2));
}

TEST(LateRank, IsNotOneThatWaitedForAnother) {
  Job job = Waiting("MPI_Barrier", {4000, 10, 10, 4000});
  AddSite(job.processes[1], "MPI_Recv", 5, kSteps, 4 * kSecond);
  EXPECT_THAT(Late(job), ElementsAre(2));

  Job chain = FinishedJob(3);
  AddCollectives(chain, "MPI_Barrier", {4000, 10, -1}, 3);
  AddCollectives(chain, "MPI_Barrier", {-1, 4000, 10}, 4);
  EXPECT_THAT(Late(chain), ElementsAre(2));
}

TEST(LateRank, IsNotOneWhoseRowsWereLost) {
  Job job = Waiting("MPI_Barrier", {4000, 10});
  job.processes[1].collective_sites[0].count = 3;
  EXPECT_THAT(Late(job), IsEmpty());
}

TEST(LateRank, IsNotMadeUpWhenTheLateOneIsMissing) {
  Job job = Waiting("MPI_Barrier", {4000, 4100, 3900, 10});
  job.processes.pop_back();
  EXPECT_THAT(Late(job), IsEmpty());
}

TEST(LateRank, AtNonblockingCollectivesMustAlsoHaveEnteredTheLastOnesLate) {
  Job job = Waiting("MPI_Iallreduce", {1, 1});
  AddSite(job.processes[0], "MPI_Wait", 11, kSteps, 4 * kSecond);
  const auto enter = [&](int rank, DurationNs lag) {
    auto& recent = job.processes[rank].comms[0].recent;
    recent.clear();
    for (uint64_t number = 93; number <= kSteps; ++number) {
      recent.push_back(
          {.number = number, .time = kJobStart + DurationNs(number) * 100 * kMs + lag});
    }
  };
  enter(0, 0);
  enter(1, 0);
  EXPECT_THAT(Late(job), IsEmpty());
  enter(1, 40 * kMs);
  EXPECT_THAT(Late(job), ElementsAre(1));
}

struct Farm {
  DurationNs master_wait_ms = 0;
  std::vector<DurationNs> worker_waits_ms;
  uint64_t rounds = kSteps;
  uint64_t bytes = 8;
};

Job FarmJob(const Farm& farm) {
  const auto workers = static_cast<int32_t>(farm.worker_waits_ms.size());
  Job job = FinishedJob(workers + 1);
  AddSite(job.processes[0], "MPI_Recv", 10, farm.rounds * workers, farm.master_wait_ms * kMs);
  for (int32_t rank = 1; rank <= workers; ++rank) {
    AddSite(job.processes[rank], "MPI_Recv", 20, farm.rounds, farm.worker_waits_ms[rank - 1] * kMs);
    model::Channel channel = {.comm = kWorldComm,
                              .peer = 0,
                              .sends = farm.rounds,
                              .sent_bytes = farm.rounds * farm.bytes,
                              .received = farm.rounds};
    job.processes[rank].channels.push_back(channel);
    channel.peer = rank;
    job.processes[0].channels.push_back(channel);
  }
  return job;
}

std::vector<size_t> Masters(const Job& job) { return Apply(FindSerialization, job).culprits; }

TEST(Serialization, BehindABusyMaster) {
  const auto finding = Apply(FindSerialization, FarmJob({100, {8000, 8000, 8000}}));
  EXPECT_THAT(finding.culprits, ElementsAre(0));
  EXPECT_THAT(finding.summary, HasSubstr("ranks 1-3 spent 80% of their run, 24.0 s in all"));
  EXPECT_EQ(finding.evidence.back().site, "app.c:20");
}

TEST(Serialization, BehindAMasterThatAwaitsEachInTurn) {
  EXPECT_THAT(Masters(FarmJob({9900, {6700, 6700, 6700}})), ElementsAre(0));
}

TEST(Serialization, BehindAMasterThatMovesAllTheData) {
  EXPECT_THAT(Masters(FarmJob({9990, {9990, 9990, 9990}, kSteps, 64 << 20})), ElementsAre(0));
}

TEST(Serialization, IsNotAMasterThatWaitsForBusyWorkers) {
  EXPECT_THAT(Masters(FarmJob({9900, {200, 300, 100}})), IsEmpty());
}

TEST(Serialization, IsNotOneSlowWorker) {
  EXPECT_THAT(Masters(FarmJob({9900, {9000, 100, 9000}})), IsEmpty());
}

TEST(Serialization, IsNotTheSchedulerOfACrowdedHost) {
  EXPECT_THAT(Masters(FarmJob({9900, {6700, 6700, 6700}, 5000})), IsEmpty());
  EXPECT_THAT(Masters(FarmJob({9900, {9900, 9900, 9900}})), IsEmpty());
}

TEST(Serialization, IsNotAMasterThatPolls) {
  Job job = FarmJob({100, {8000, 8000, 8000}});
  const model::SiteId site = AddSite(job.processes[0], "MPI_Iprobe", 9, 1'000'000);
  job.processes[0].sites[site].fruitless = 999'000;
  EXPECT_THAT(Masters(job), IsEmpty());
}

TEST(Serialization, OfOneMessageEachIsAQueueOnlyIfTheWaitsGrow) {
  EXPECT_THAT(Masters(FarmJob({0, {8000, 8000, 8000}, 1})), IsEmpty());
  EXPECT_THAT(Masters(FarmJob({0, {3000, 6000, 9000}, 1})), ElementsAre(0));
}

TEST(Serialization, NeedsWorkersThatHaveNoOtherPartner) {
  Job job = FarmJob({100, {8000, 8000, 8000}});
  job.processes[1].channels.push_back({.comm = kWorldComm, .peer = 2, .sends = 1});
  job.processes[2].channels.push_back({.comm = kWorldComm, .peer = 1, .received = 1});
  EXPECT_THAT(Masters(job), IsEmpty());
}

TEST(Serialization, IsNotConcludedWithoutTheMasterOrFromSomeOfTheWorkers) {
  Job job = FarmJob({9900, {6700, 6700, 6700, 100}});
  job.processes.pop_back();
  EXPECT_THAT(Masters(job), IsEmpty());
  job = FarmJob({100, {8000, 8000, 8000}});
  job.processes.erase(job.processes.begin());
  EXPECT_THAT(Masters(job), IsEmpty());
}

}  // namespace
}  // namespace uctrace::test
