// Verdicts on ends and losses that no real run gives at will.
#include <gmock/gmock.h>

#include <csignal>

#include "analysis/diagnosis.h"
#include "model/epochs.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using analysis::Finding;
using analysis::FindingKind;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr model::DurationNs kLength = 1000 * kSecond;
constexpr model::TimeNs kEnd = kJobStart + kLength;

Finding VerdictOf(const model::Job& job) { return analysis::Diagnose(job).verdict; }

// All ranks worked until SIGKILL ended them at kEnd.
model::Job KilledAtWork(int32_t ranks) {
  model::Job job = FinishedJob(ranks, kLength);
  for (model::Process& process : job.processes) Kill(process);
  return job;
}

void BlockInReceive(model::Process& process, int32_t source, model::DurationNs length) {
  model::Thread& thread = process.threads.at(0);
  thread.inside = true;
  thread.left_time = kEnd - length;
  thread.call = {.time = kEnd - length,
                 .site = AddSite(process, "MPI_Recv", 17),
                 .comm = kWorldComm,
                 .peer = source,
                 .tag = 0,
                 .op = OpNamed("MPI_Recv"),
                 .layer = Layer::kMpi};
  process.channels.push_back({.comm = kWorldComm, .peer = source, .tag = 0, .posted = 1});
}

// Each rank has waited for the next since long before the default stall timeout.
model::Job Ring(int32_t ranks) {
  model::Job job = KilledAtWork(ranks);
  for (model::Process& process : job.processes) {
    BlockInReceive(process, (process.rank + 1) % ranks, 400 * kSecond);
  }
  return job;
}

TEST(MadeUpVerdicts, AKillOfAllRanksAtOnceBlamesNone) {
  const Finding verdict = VerdictOf(KilledAtWork(3));
  EXPECT_EQ(verdict.kind, FindingKind::kKilled);
  EXPECT_THAT(verdict.culprits, IsEmpty());
}

TEST(MadeUpVerdicts, AnOomKillIsNamedEvenIfAllRanksDiedWithIt) {
  model::Job job = KilledAtWork(3);
  job.processes[1].dump.death->out_of_memory = true;
  job.processes[1].dump.death->time -= kMs;
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kKilled);
  EXPECT_THAT(verdict.culprits, ElementsAre(1));
  EXPECT_THAT(verdict.summary, HasSubstr("OOM killer"));
}

TEST(MadeUpVerdicts, TheOrderOfHangUpsCountsOnlyWhereTheWaitsAgree) {
  model::Job job = KilledAtWork(3);
  for (model::Process& process : job.processes) {
    process.facts[fact::kLauncher] = "hydra";
    process.dump.death->time += process.rank * kMs;
    process.dump.death->order = 3 - process.rank;
  }
  EXPECT_THAT(VerdictOf(job).culprits, IsEmpty());
  BlockInReceive(job.processes[0], 2, kMs);
  BlockInReceive(job.processes[1], 2, kMs);
  const Finding verdict = VerdictOf(job);
  EXPECT_THAT(verdict.culprits, ElementsAre(2));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("a kill of the whole job")));
  std::swap(job.processes[1].dump.death->order, job.processes[2].dump.death->order);
  EXPECT_THAT(VerdictOf(job).culprits, ElementsAre(2)) << "the clean-up overtook it";
}

TEST(MadeUpVerdicts, ACrashAfterAKillIsItsConsequence) {
  model::Job job = KilledAtWork(2);
  job.processes[0].dump.death = {.signal = SIGSEGV, .time = kEnd + kSecond};
  EXPECT_EQ(VerdictOf(job).kind, FindingKind::kKilled);
  job.processes[0].dump.death->time = kEnd - kSecond;
  EXPECT_EQ(VerdictOf(job).kind, FindingKind::kCrash);
}

TEST(MadeUpVerdicts, AClockThatIsFarOffDoesNotChangeWhoDiedFirst) {
  model::Job job = KilledAtWork(3);
  for (model::Process& process : job.processes) {
    AddSite(process, "MPI_Init", 1, 1, kSecond);
    process.facts[fact::kMpiAbi] = "openmpi";
    process.facts[fact::kHost] = "node" + std::to_string(process.rank);
  }
  job.processes[0].dump.death = {.signal = SIGSEGV, .time = kEnd - kSecond};
  job.processes[2].start_time -= 60 * kSecond;
  job.processes[2].dump.death->time -= 60 * kSecond;
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kCrash);
  EXPECT_THAT(verdict.culprits, ElementsAre(0));
}

TEST(MadeUpVerdicts, ARankCanWaitForItself) {
  const Finding verdict = VerdictOf(Ring(1));
  EXPECT_EQ(verdict.kind, FindingKind::kDeadlock);
  EXPECT_THAT(verdict.summary, HasSubstr("rank 0 has waited for itself for 6m 40s"));
}

TEST(MadeUpVerdicts, ACycleThroughARankWithoutARecordIsInconclusive) {
  model::Job job = Ring(3);
  ASSERT_EQ(VerdictOf(job).kind, FindingKind::kDeadlock);
  job.processes.pop_back();
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kInconclusive);
  EXPECT_THAT(verdict.summary, HasSubstr("no record of 1 of the 3 ranks"));
}

TEST(MadeUpVerdicts, ACycleAmongRecordedRanksHoldsWithoutTheOthers) {
  model::Job job = Ring(2);
  job.world_size = 3;
  EXPECT_THAT(VerdictOf(job).culprits, ElementsAre(0, 1));
}

TEST(MadeUpVerdicts, AThreadThatWasNotRecordedMayBreakACycle) {
  model::Job job = Ring(2);
  job.processes[1].losses.dropped[static_cast<size_t>(Drop::kThreads)] = 1;
  EXPECT_EQ(VerdictOf(job).kind, FindingKind::kInconclusive);
}

TEST(MadeUpVerdicts, MessagesThatWereNotCountedLeaveADoubt) {
  model::Job job = Ring(2);
  EXPECT_THAT(VerdictOf(job).notes, testing::Not(Contains(HasSubstr("may be victims"))));
  job.processes[1].losses.dropped[static_cast<size_t>(Drop::kChannels)] = 1;
  EXPECT_THAT(VerdictOf(job).notes, Contains(HasSubstr("may be victims")));
}

TEST(MadeUpVerdicts, DetachingABufferWaitsForTheReceiversOfItsSends) {
  model::Job job = Ring(2);
  model::Process& sender = job.processes[0];
  sender.threads.at(0).call->op = OpNamed("MPI_Buffer_detach");
  sender.channels = {{.comm = kWorldComm,
                      .peer = 1,
                      .tag = 5,
                      .sends = 1,
                      .last_send_site = AddSite(sender, "MPI_Bsend", 9)}};
  EXPECT_EQ(VerdictOf(job).kind, FindingKind::kDeadlock);
  AddSite(sender, "MPI_Bsend", 10);  // To a peer that the channels do not show.
  EXPECT_EQ(VerdictOf(job).kind, FindingKind::kInconclusive);
}

// The site of a crash with a frame in each of these modules, at line 1, 2 and so on.
std::string SiteOfCrashIn(const std::vector<std::string>& modules) {
  model::Job job = KilledAtWork(1);
  model::Process& process = job.processes[0];
  process.dump.death->signal = SIGSEGV;
  process.fault = {.signal = SIGSEGV, .code = SEGV_MAPERR, .time = kEnd};
  std::vector<model::Frame>& frames = process.dump.stacks.emplace_back().frames;
  for (const std::string& path : modules) {
    frames.push_back({.pc = 0x1000,
                      .module = static_cast<int32_t>(process.modules.size()),
                      .locations = {{"f", "app.c", static_cast<uint32_t>(frames.size() + 1)}}});
    process.modules.push_back({path});
  }
  return VerdictOf(job).evidence.at(0).site;
}

TEST(MadeUpVerdicts, APackagedProgramCrashesInItsLibraryAndNotInMain) {
  EXPECT_EQ(SiteOfCrashIn({"/lib/libc.so.6", "/lib/liblammps.so.0", "/usr/bin/lmp"}), "app.c:2");
  EXPECT_EQ(SiteOfCrashIn({"/opt/libpetsc.so.3", "/opt/libhdf5.so", "/opt/app"}), "app.c:3");
  EXPECT_EQ(SiteOfCrashIn({"/lib/libc.so.6", "/lib/libz.so.1", "/home/me/app"}), "app.c:3");
}

// Two ranks have probed for each other's message, with this much time between two polls.
model::Job Polling(model::DurationNs gap, model::DurationNs length) {
  model::Job job = KilledAtWork(2);
  for (model::Process& process : job.processes) {
    BlockInReceive(process, 1 - process.rank, length);
    model::Thread& thread = process.threads.at(0);
    thread.call->op = OpNamed("MPI_Iprobe");
    thread.call->extra = length / gap;
    thread.polls = {*thread.call};
    thread.poll_time = kEnd;
  }
  return job;
}

FindingKind VerdictOnPolls(std::optional<uint32_t> work_percent) {
  model::Job job = Polling(5000, 400 * kSecond);
  for (model::Process& process : job.processes) {
    process.dump.death.reset();
    process.dump.time = kEnd;
    process.dump.stacks = {{.tid = process.threads.at(0).tid, .work_percent = work_percent}};
  }
  return VerdictOf(job).kind;
}

TEST(MadeUpVerdicts, PollsAreAWaitOnlyIfSamplesShowNoWorkBetweenThem) {
  EXPECT_EQ(VerdictOnPolls(5), FindingKind::kDeadlock);
  EXPECT_EQ(VerdictOnPolls(30), FindingKind::kInconclusive);
  EXPECT_EQ(VerdictOnPolls(std::nullopt), FindingKind::kInconclusive);
  EXPECT_NE(VerdictOnPolls(90), FindingKind::kDeadlock);
}

TEST(MadeUpVerdicts, SlowPollsForAnAbsentRankAreNamedAsTheDoubt) {
  model::Job job = Polling(kMs, 400 * kSecond);
  job.processes[1].threads.at(0).polls.clear();
  job.processes[1].threads.at(0).inside = false;
  EXPECT_THAT(VerdictOf(job).summary, HasSubstr("rank 0 may have been working between polls"));
}

TEST(MadeUpVerdicts, ARankIsAbsentOnceTheWaitIsLongForThisJob) {
  const auto verdict = [](model::DurationNs length, model::DurationNs longest_before) {
    model::Job job = KilledAtWork(2);
    BlockInReceive(job.processes[0], 1, length);
    job.processes[0].threads.at(0).longest_wait = longest_before;
    job.processes[1].threads.at(0).left_time = kEnd - length;
    return VerdictOf(job).kind;
  };
  EXPECT_EQ(verdict(119 * kSecond, kSecond), FindingKind::kAbsentRank);
  EXPECT_EQ(verdict(119 * kSecond, 100 * kSecond), FindingKind::kKilled);
  EXPECT_EQ(verdict(kSecond, kMs), FindingKind::kKilled);
  EXPECT_EQ(verdict(350 * kSecond, 200 * kSecond), FindingKind::kAbsentRank);
}

constexpr uint32_t kWindow = 10;

void AddEpochs(model::Process& process, const char* side, std::vector<model::RankRange> group,
               uint64_t calls) {
  process.comms.push_back({.comm = process.comms.back().comm + 1,
                           .kind = HandleKind::kWindow,
                           .has_identity = false,
                           .name = side,
                           .parent = kWindow,
                           .members = std::move(group),
                           .collectives = calls});
}

// Rank 0 waits in its second epoch for ranks 1 and 2, which wait for its message. Rank 2 has
// accessed it twice. `calls` are rank 1's of MPI_Win_start and MPI_Win_complete.
model::Job SecondExposure(uint64_t calls) {
  model::Job job = KilledAtWork(3);
  for (model::Process& process : job.processes) {
    process.comms.push_back({.comm = kWindow,
                             .identity = 77,
                             .kind = HandleKind::kWindow,
                             .has_identity = true,
                             .members = {{0, 1, 3}}});
    BlockInReceive(process, 0, 400 * kSecond);
  }
  model::Process& target = job.processes[0];
  target.channels.clear();
  target.threads[0].call = {.time = kEnd - 400 * kSecond,
                            .site = AddSite(target, "MPI_Win_wait", 30),
                            .comm = kWindow,
                            .op = OpNamed("MPI_Win_wait"),
                            .layer = Layer::kMpi};
  AddEpochs(target, model::kExposureEpochs, {{1, 1, 2}}, 3);
  AddEpochs(job.processes[1], model::kAccessEpochs, {{0, 1, 1}}, calls);
  AddEpochs(job.processes[2], model::kAccessEpochs, {{0, 1, 1}}, 4);
  return job;
}

TEST(MadeUpVerdicts, AnExposureNeedsTheOriginsThatHaveNotCompleted) {
  for (const uint64_t calls : {2, 3}) {
    const Finding verdict = VerdictOf(SecondExposure(calls));
    EXPECT_EQ(verdict.kind, FindingKind::kDeadlock);
    EXPECT_THAT(verdict.culprits, ElementsAre(0, 1));
  }
  EXPECT_NE(VerdictOf(SecondExposure(4)).kind, FindingKind::kDeadlock);
}

TEST(MadeUpVerdicts, EpochsWithOtherTargetsDoNotCount) {
  model::Job job = SecondExposure(2);
  AddEpochs(job.processes[1], model::kAccessEpochs, {{1, 1, 2}}, 8);
  EXPECT_THAT(VerdictOf(job).culprits, ElementsAre(0, 1));
  AddEpochs(job.processes[1], model::kAccessEpochs, {{2, -2, 2}}, 2);
  EXPECT_NE(VerdictOf(job).kind, FindingKind::kDeadlock);
}

TEST(MadeUpVerdicts, WithAnEpochOfAnUnknownGroupNoOriginIsSingledOut) {
  model::Job job = SecondExposure(2);
  AddEpochs(job.processes[1], model::kAccessEpochs, {}, 2);
  const Finding verdict = VerdictOf(job);
  EXPECT_THAT(verdict.culprits, ElementsAre(0, 1, 2));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("may be victims")));
}

}  // namespace
}  // namespace uctrace::test
