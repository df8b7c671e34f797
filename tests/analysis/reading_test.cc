// What the reading commands are made of: links, timelines, filters, totals, caveats, stack groups.
#include <gmock/gmock.h>

#include <csignal>

#include "analysis/caveats.h"
#include "analysis/event_filter.h"
#include "analysis/names.h"
#include "analysis/stack_groups.h"
#include "analysis/totals/statistics.h"
#include "analysis/totals/timeline.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::Links;
using analysis::Origin;
using model::Event;
using model::Job;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Event UctEvent(std::string_view op, uint32_t endpoint, model::SiteId site = 0, uint16_t flags = 0) {
  return {
      .site = site, .endpoint = endpoint, .op = OpNamed(op), .flags = flags, .layer = Layer::kUct};
}

TEST(Links, FindThePeerOfAnEndpointByItsAddress) {
  Job job = FinishedJob(3);
  const uint32_t to_two = Connect(job.processes[0], job.processes[2], "sysv");
  const uint32_t to_one = Connect(job.processes[0], job.processes[1], "sysv");
  EXPECT_EQ(Links(job).UctPeer(0, to_two), 2);
  EXPECT_EQ(Links(job).UctPeer(0, to_one), 1);

  job.processes.pop_back();
  EXPECT_EQ(Links(job).UctPeer(0, to_two), std::nullopt);
}

TEST(Links, PreferTheOwnHostAndNeverGuessBetweenTwoOwners) {
  Job job = FinishedJob(3);
  const uint32_t endpoint = Connect(job.processes[0], job.processes[2], "tcp", "lo");
  job.processes[1].interfaces = job.processes[2].interfaces;
  EXPECT_EQ(Links(job).UctPeer(0, endpoint), std::nullopt);

  job.processes[1].facts[fact::kHost] = "elsewhere";
  EXPECT_EQ(Links(job).UctPeer(0, endpoint), 2);
}

TEST(Links, DoNotTakeAHelperForTheRankThatStartedIt) {
  Job job = FinishedJob(2);
  job.processes[0].rank = 1;
  job.processes[0].mpi_phase = MpiPhase::kNotStarted;
  EXPECT_EQ(Links(job).ProcessOfRank(1), 1);
  EXPECT_EQ(Links(job).ProcessOfRank(0), std::nullopt);
  EXPECT_THAT(analysis::MissingRanks(job), ElementsAre(FieldsAre(0, 1, 1)));
}

TEST(Links, NameTheReceiversHandler) {
  Job job = FinishedJob(2);
  const Event event = UctEvent("uct_ep_am_short", Connect(job.processes[0], job.processes[1], "x"));
  job.processes[0].handlers = {{0, "senders"}};
  job.processes[1].handlers = {{0, "receivers"}};
  EXPECT_EQ(Links(job).Link(0, event).handler, "receivers");
}

TEST(Links, DoNotTakeACollectivesRootForAPeer) {
  const Job job = FinishedJob(2);
  const Event bcast = {.peer = 1, .op = OpNamed("MPI_Bcast"), .layer = Layer::kMpi};
  const Event send = {.peer = 1, .op = OpNamed("MPI_Send"), .layer = Layer::kMpi};
  EXPECT_FALSE(Links(job).Link(0, bcast).has_peer);
  EXPECT_EQ(Links(job).Link(0, send).peer, &job.processes[1]);
}

TEST(EventFilter, DoesNotCreditACallWithAnOperationOfUnknownOrigin) {
  Job job = FinishedJob(1);
  const model::SiteId site = AddSite(job.processes[0], "MPI_Recv", 7);
  const Event later = UctEvent("uct_ep_get_zcopy", 0, site, kFlagLater);
  const Event unknown = UctEvent("uct_ep_get_zcopy", 0, site, kFlagLater | kFlagOriginUnknown);
  const Links links(job);
  EXPECT_EQ(links.Link(0, later).origin, Origin::kLater);
  EXPECT_EQ(links.Link(0, unknown).origin, Origin::kUnknown);

  const analysis::EventFilter filter = {.calls = {"mpi_rec*"}};
  EXPECT_TRUE(filter.Admits(links.Link(0, later)));
  EXPECT_FALSE(filter.Admits(links.Link(0, unknown)));
}

TEST(Timeline, IsWholeOnlyFromWhenTheOldestRecordWasWritten) {
  Job job = FinishedJob(1);
  job.processes[0].events = {{.time = 100, .duration = 800, .position = 50},
                             {.time = 950, .position = 51}};
  EXPECT_EQ(analysis::WholeSince(job.processes[0]), std::nullopt);
  job.processes[0].losses.overwritten = 50;
  EXPECT_EQ(analysis::WholeSince(job.processes[0]), 900);
}

TEST(Statistics, SumOverSitesTagsAndEndpoints) {
  Job job = FinishedJob(2);
  model::Process& first = job.processes[0];
  AddSite(first, "MPI_Send", 1, 10, 100);
  AddSite(first, "MPI_Send", 2, 5, 50);
  AddSite(job.processes[1], "MPI_Send", 1, 1, 900);
  first.channels = {{.comm = 1, .peer = kAnyPeer, .posted = 9},
                    {.comm = 1, .peer = 1, .tag = 0, .sends = 10, .sent_bytes = 80},
                    {.comm = 3, .peer = 1, .tag = 4, .sends = 5, .sent_bytes = 20}};
  for (int i = 0; i < 2; ++i) {
    first.traffic.push_back(
        {Connect(first, job.processes[1], "sysv"), OpNamed("uct_ep_am_bcopy"), 3, 30, 1});
  }
  const auto totals = analysis::CountTotals(job, Links(job), {0, 1});
  EXPECT_THAT(totals.mpi_calls, ElementsAre(FieldsAre(0, "MPI_Send", 15, 0, 0, 150),
                                            FieldsAre(1, "MPI_Send", 1, 0, 0, 900)));
  EXPECT_THAT(totals.pairs, ElementsAre(FieldsAre(0, 1, 15, 100)));
  EXPECT_THAT(totals.transports,
              ElementsAre(FieldsAre(0, 1, "sysv", "memory", "sysv", "am_bcopy", 6, 60, 2, 0)));
  EXPECT_THAT(
      analysis::SummarizeCalls(totals.mpi_calls),
      ElementsAre(FieldsAre(FieldsAre(1, "MPI_Send", 16, 0, 0, 1050), ElementsAre(0, 1), 900)));
}

TEST(Statistics, KeepSendsToProcessesOutsideTheJob) {
  Job job = FinishedJob(1);
  job.processes[0].channels = {{.comm = 3, .peer = kUnknownPeer, .sends = 2, .sent_bytes = 8}};
  EXPECT_THAT(analysis::CountTotals(job, Links(job), {0}).pairs,
              ElementsAre(FieldsAre(0, kUnknownPeer, 2, 8)));
}

TEST(Caveats, AreGroupedAndLeaveOutOverwrittenRecords) {
  Job job = FinishedJob(4);
  job.processes[0].losses.overwritten = 99;
  EXPECT_THAT(analysis::FindCaveats(job), IsEmpty());

  for (const int rank : {1, 3}) {
    job.processes[rank].facts.erase(fact::kUcpLayer);
    job.processes[rank].facts.erase(fact::kUctLayer);
    job.processes[rank - 1].losses.malformed = 2;
  }
  EXPECT_THAT(analysis::FindCaveats(job),
              ElementsAre(FieldsAre("layer", HasSubstr("linked statically"), ElementsAre(1, 3)),
                          FieldsAre("loss", HasSubstr("4 malformed rows"), ElementsAre(0, 2))));
}

TEST(Caveats, SayWhenUcpWasSeenWithoutItsTransports) {
  Job job = FinishedJob(1);
  job.processes[0].facts.erase(fact::kUctLayer);
  EXPECT_THAT(analysis::FindCaveats(job),
              ElementsAre(FieldsAre("layer", HasSubstr("UCT was not recorded"), ElementsAre(0))));
}

TEST(Caveats, GiveMissingRanksAsRuns) {
  Job job = FinishedJob(8);
  std::erase_if(job.processes, [](const auto& each) { return each.rank != 1 && each.rank != 4; });
  EXPECT_THAT(analysis::MissingRanks(job),
              ElementsAre(FieldsAre(0, 1, 1), FieldsAre(2, 1, 2), FieldsAre(5, 1, 3)));
}

TEST(Names, TellProcessesWithoutARankByTheirPlace) {
  Job job = FinishedJob(4);
  job.processes[3].rank = -1;
  job.processes[3].facts[fact::kHost] = "a\nb";
  EXPECT_EQ(analysis::GroupName(job, {0, 1, 2}), "ranks 0-2");
  EXPECT_EQ(analysis::GroupName(job, {3}), "process a\\nb:1003");
  EXPECT_EQ(analysis::GroupName(job, {0, 3}), "rank 0 and 1 process without a rank");
}

void Crash(model::Process& process, uint64_t bias, uint64_t offset, model::TimeNs time) {
  Kill(process);
  process.dump.death->signal = SIGSEGV;
  process.fault = {.signal = SIGSEGV, .time = time};
  process.modules[0].bias = bias;
  process.dump.stacks = {{.frames = {{.pc = bias + offset, .module = 0}}}};
}

TEST(StackGroups, IgnoreLoadAddressesAndPutTheFirstCrashFirst) {
  Job job = FinishedJob(5);
  Kill(job.processes[1]);
  Crash(job.processes[2], 0x1000, 0x10, kJobStart + 2);
  Crash(job.processes[3], 0x7000, 0x10, kJobStart + 3);
  Crash(job.processes[4], 0x1000, 0x20, kJobStart + 1);
  EXPECT_THAT(analysis::GroupByStack(job, {0, 1, 2, 3, 4}),
              ElementsAre(ElementsAre(4), ElementsAre(2, 3), ElementsAre(1), ElementsAre(0)));
}

TEST(StackGroups, IgnoreWhereInsideMpiALivingRankWas) {
  Job job = FinishedJob(3);
  for (model::Process& process : job.processes) {
    const model::SiteId site = AddSite(process, "MPI_Barrier", 9);
    process.sites[site].frame.pc = 0x900;
    process.threads = {{.tid = 7}};
    process.threads[0].call = model::Event{.site = site, .op = OpNamed("MPI_Barrier")};
    process.threads[0].inside = true;
    const uint64_t polling = 0x100 + process.rank;
    const uint64_t caller = process.rank == 2 ? 0xa10 : 0xa00;
    process.dump.stacks = {{.tid = 7, .frames = {{polling}, {0x900}, {caller}}}};
    Kill(process);
  }
  EXPECT_EQ(analysis::GroupByStack(job, {0, 1, 2}).size(), 3);
  for (model::Process& process : job.processes) process.dump.death.reset();
  EXPECT_THAT(analysis::GroupByStack(job, {0, 1, 2}),
              ElementsAre(ElementsAre(0, 1), ElementsAre(2)));
}

TEST(StackGroups, UseAnEarlierStackOnlyOfARankThatDidNotFinish) {
  Job job = FinishedJob(2);
  job.earlier = {job.processes[0], job.processes[1]};
  for (auto& earlier : job.earlier) earlier->dump.stacks.resize(1);
  Kill(job.processes[1]);
  EXPECT_EQ(analysis::StackSource(job, 0), nullptr);
  EXPECT_EQ(analysis::StackSource(job, 1), &*job.earlier[1]);
}

TEST(StackGroups, FoldMutualRecursion) {
  std::vector<model::Frame> frames = {{.pc = 9}};
  for (uint64_t depth = 0; depth < 20; ++depth) frames.push_back({.pc = 1 + depth % 2});
  frames.push_back({.pc = 7});
  EXPECT_EQ(analysis::RecursionAt(frames, 2).count, 0);
  EXPECT_THAT(analysis::RecursionAt(frames, 3), FieldsAre(2, 18));
}

}  // namespace
}  // namespace uctrace::test
