// The hosts' clocks, and the verdicts that depend on them, on simulated jobs.
#include <gmock/gmock.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "analysis/diagnosis.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"
#include "tests/analysis/skewed_job.h"

namespace uctrace::test {
namespace {

using analysis::ClockBasis;
using analysis::ClockReport;
using analysis::Clocks;
using analysis::Finding;
using analysis::FindingKind;
using model::DurationNs;
using model::Job;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr DurationNs kUs = 1000;
constexpr DurationNs kRounding = 3;
const Skew kRight;
const Skew kAhead{5 * kSecond};

uint32_t Seeds() {
  const char* seeds = std::getenv("UCTRACE_TEST_SEEDS");
  return seeds != nullptr ? std::stoul(seeds) : 200;
}

SkewedJob RandomJob(uint32_t seed) {
  SkewedJob dice(1, {kRight}, seed);
  std::vector<Skew> skews(dice.Pick(2, 5));
  for (Skew& skew : skews) {
    const DurationNs most = DurationNs{1} << dice.Pick(0, 36);
    skew = {dice.Pick(-most, most), static_cast<double>(dice.Pick(-49, 49)) * 1e-6};
  }
  SkewedJob simulated(static_cast<int32_t>(dice.Pick(std::ssize(skews), 8)), skews, seed);
  for (int64_t steps = dice.Pick(5, 200); steps > 0; --steps) simulated.RandomStep();
  return simulated;
}

ClockReport ReportAtEnd(const Job& job, const Clocks& clocks) {
  const model::TimeNs end = clocks.JobTime(0, job.processes[0].dump.time);
  return clocks.Report(end, end);
}

// Returns whether all clocks were measured.
bool ExpectTruthWithinError(SkewedJob& simulated, const Job& job, const Clocks& clocks) {
  const ClockReport report = ReportAtEnd(job, clocks);
  EXPECT_EQ(report.contradiction, 0);
  const Skew& reference = simulated.SkewOf(report.reference);
  const ClockReport whole = clocks.Report(reference.At(0), reference.At(2 * simulated.end()));
  bool measured = true;
  for (size_t host = 0; host < clocks.hosts(); ++host) {
    const ClockReport::Host& stated = whole.hosts[host];
    measured = measured && stated.basis != ClockBasis::kAssumed;
    if (stated.basis == ClockBasis::kAssumed) continue;
    const Skew& skew = simulated.SkewOf(host);
    EXPECT_NEAR(stated.drift, skew.drift - reference.drift, stated.drift_error + 1e-8);
    for (int sample = 0; sample < 20; ++sample) {
      const DurationNs time = simulated.Pick(0, 2 * simulated.end());
      const model::TimeNs shown = clocks.JobTime(host, skew.At(time));
      EXPECT_LE(std::abs(shown - reference.At(time)), clocks.Error(host, shown) + kRounding);
      EXPECT_LE(std::abs(shown - reference.At(time)), stated.error + kRounding);
      EXPECT_LE(std::abs(clocks.LocalTime(host, shown) - skew.At(time)), kRounding);
    }
  }
  return measured;
}

TEST(GeneratedClocks, HaveTheTruthWithinTheirError) {
  uint32_t by_tables = 0;
  uint32_t by_rings = 0;
  for (uint32_t seed = 1; seed <= Seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    SkewedJob simulated = RandomJob(seed);
    simulated.StrayMessage(0, 1, 0);
    Job job = simulated.Finish(seed % 2 == 0 ? SIZE_MAX : simulated.Pick(1, 60));
    if (seed % 3 == 0) job.processes[1].thread_level = ThreadLevel::kMultiple;
    if (seed % 5 == 0) job.processes[0].losses.dropped[size_t(Drop::kChannelTags)] = 1;
    if (seed % 7 == 0) job.processes[1].dump.death.reset();
    by_tables += ExpectTruthWithinError(simulated, job, Clocks(job)) ? 1 : 0;
    by_rings += ExpectTruthWithinError(simulated, job, ClocksByRings(job)) ? 1 : 0;
  }
  EXPECT_GT(by_tables, Seeds() * 8 / 10);
  EXPECT_GT(by_rings, by_tables);
}

TEST(GeneratedClocks, LetNoMessageArriveBeforeItWasSent) {
  size_t mended = 0;
  for (uint32_t seed = 1; seed <= Seeds() && !HasFailure(); ++seed) {
    SkewedJob simulated = RandomJob(seed);
    const Job job = simulated.Finish(seed % 2 == 0 ? SIZE_MAX : simulated.Pick(10, 60));
    const Clocks clocks = ClocksByRings(job);
    const auto is_held = [&](int32_t rank, model::TimeNs time) {
      const std::vector<model::Event>& events = job.processes[rank].events;
      return !events.empty() && time >= events[0].time + events[0].duration;
    };
    for (const Delivery& one : simulated.deliveries()) {
      const model::TimeNs sent = simulated.SkewOf(one.sender).At(one.sent);
      const model::TimeNs received = simulated.SkewOf(one.receiver).At(one.received);
      if (!is_held(one.sender, sent) || !is_held(one.receiver, received)) continue;
      mended += received < sent ? 1 : 0;
      EXPECT_LT(clocks.JobTime(one.sender, sent), clocks.JobTime(one.receiver, received)) << seed;
    }
  }
  EXPECT_GT(mended, Seeds());
}

// Barriers, a second apart, and a last call that shows that they are over.
SkewedJob InStep(int32_t ranks, std::vector<Skew> skews, int barriers = 8) {
  SkewedJob simulated(ranks, std::move(skews));
  for (int i = 0; i < barriers; ++i) {
    for (int32_t rank = 0; rank < ranks; ++rank) simulated.Compute(rank, kSecond);
    simulated.Collective("MPI_Barrier", 0, true);
  }
  return simulated;
}

TEST(Clocks, FindOffsetAndDriftFromTheTablesAlone) {
  const Job job = InStep(3, {{5 * kSecond, 40e-6}, kRight, kRight}).Finish();
  const ClockReport report = analysis::Diagnose(job).clocks;
  EXPECT_NE(report.reference, 0) << "the odd one out is not the job's clock";
  EXPECT_NEAR(report.hosts[0].offset, 5 * kSecond + 320 * kUs, 30 * kUs);
  EXPECT_NEAR(report.hosts[0].drift, 40e-6, 5e-6);
  EXPECT_LT(report.hosts[0].drift_error, 10e-6);
  EXPECT_LT(report.error, 50 * kUs);
}

TEST(Clocks, ThatNothingSpeaksAgainstAreLeftAlone) {
  const Job job = InStep(2, {kRight, kRight}).Finish();
  const ClockReport::Host host = analysis::Diagnose(job).clocks.hosts.at(1);
  EXPECT_EQ(host.basis, ClockBasis::kMeasured);
  EXPECT_EQ(host.offset, 0);
}

TEST(Clocks, OfOneHostAreNotReported) {
  EXPECT_THAT(analysis::Diagnose(InStep(2, {kAhead}).Finish()).clocks.hosts, IsEmpty());
}

TEST(Clocks, AreBoundByTheLastSendsInTheTables) {
  SkewedJob simulated(4, {kRight, kAhead});
  simulated.Message(0, 1);
  simulated.Message(3, 2);
  const ClockReport::Host host = analysis::Diagnose(simulated.Finish()).clocks.hosts.at(1);
  EXPECT_EQ(host.basis, ClockBasis::kMeasured);
  EXPECT_NEAR(host.offset, 5 * kSecond, 30 * kUs);
}

TEST(Clocks, AreAssumedWithoutEvidence) {
  Job disagreeing = InStep(2, {kRight, kAhead}).Finish();
  disagreeing.processes[1].comms[0].recent[0].hash = 1;
  for (const Job& job : {InStep(2, {kRight, kAhead}, 0).Finish(), disagreeing}) {
    const ClockReport::Host host = ReportAtEnd(job, ClocksByRings(job)).hosts.at(1);
    EXPECT_EQ(host.basis, ClockBasis::kAssumed);
    EXPECT_EQ(host.offset, 0);
    EXPECT_EQ(host.error, 250 * kMs);
  }
}

TEST(Clocks, GoByMpiInitOnlyWhereItSynchronises) {
  Job job = InStep(2, {kRight, kAhead}, 0).Finish();
  for (model::Process& process : job.processes) {
    AddSite(process, "MPI_Init", 1, 1, 100 * kMs);
    process.facts[fact::kMpiAbi] = "openmpi";
  }
  EXPECT_NEAR(ReportAtEnd(job, Clocks(job)).hosts[1].offset, 5 * kSecond, kMs);
  for (model::Process& process : job.processes) process.facts["env.OMPI_MCA_async_mpi_init"] = "1";
  EXPECT_EQ(ReportAtEnd(job, Clocks(job)).hosts[1].basis, ClockBasis::kAssumed);
}

// Times are counted back from a process's dump, so such a step shifts all of one process's.
TEST(Clocks, OwnUpToAStepBetweenTwoDumpsOfAHost) {
  Job job = InStep(4, {kRight, kRight, kRight, {3 * kSecond}}).Finish();
  job.processes[3].facts[fact::kHost] = "node2";
  const ClockReport report = ReportAtEnd(job, ClocksByRings(job));
  EXPECT_GE(report.contradiction, 3 * kSecond);
  EXPECT_LT(report.contradiction, 12 * kSecond);
  EXPECT_GE(report.hosts[2].error, std::abs(report.hosts[2].offset));
  EXPECT_GE(report.hosts[2].error, std::abs(report.hosts[2].offset - 3 * kSecond));
}

TEST(Clocks, ConvergeAlongAChainOfManyHosts) {
  std::vector<Skew> skews;
  skews.reserve(200);
  for (int host = 0; host < 200; ++host) skews.push_back({host * 37 % 101 * kSecond});
  SkewedJob simulated(200, skews);
  for (int32_t rank = 1; rank < 200; ++rank) {
    simulated.Message(rank - 1, rank);
    simulated.Message(rank, rank - 1);
  }
  const Job job = simulated.Finish();
  EXPECT_TRUE(ExpectTruthWithinError(simulated, job, ClocksByRings(job)));
}

// ---- Verdicts ----

// Three ranks on as many hosts, the second 5 s ahead. They last met `age` before all were killed,
// and the error of their clocks has grown by 0.1 ms for each second of it.
Job KilledAfter(DurationNs age) {
  SkewedJob simulated = InStep(3, {kRight, kAhead, kRight}, 1);
  simulated.Compute(0, age);
  Job job = simulated.Finish();
  for (model::Process& process : job.processes) process.dump.stall_timeout = 100 * age;
  return job;
}

void EndEarlier(model::Process& process, int32_t signal, DurationNs lead) {
  process.dump.death = {.signal = signal, .time = process.dump.time - lead};
  if (signal != SIGKILL)
    process.fault = {.signal = signal, .code = 1, .time = process.dump.time - lead - kUs};
}

Finding VerdictOf(const Job& job) { return analysis::Diagnose(job).verdict; }

Job TwoCrashes(DurationNs age) {
  Job job = KilledAfter(age);
  EndEarlier(job.processes[1], SIGSEGV, kSecond + 5 * kMs);
  EndEarlier(job.processes[0], SIGSEGV, kSecond);
  return job;
}

TEST(FirstToDie, IsNamedAloneIfTheClocksShowIt) {
  const Finding verdict = VerdictOf(TwoCrashes(2 * kSecond));
  EXPECT_THAT(verdict.culprits, ElementsAre(1));
  EXPECT_THAT(verdict.notes, Contains("Later crashes: rank 0."));
  EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("not certain"))));
}

TEST(FirstToDie, IsLeftOpenWithinTheError) {
  const Finding verdict = VerdictOf(TwoCrashes(1000 * kSecond));
  EXPECT_EQ(verdict.kind, FindingKind::kCrash);
  EXPECT_THAT(verdict.culprits, ElementsAre(0, 1));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("Which rank ended first is not certain")));
  EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("Later"))));
}

TEST(FirstToDie, IsAKillOnlyIfThatCameBeforeACrashByMoreThanTheError) {
  for (const DurationNs age : {2 * kSecond, 1000 * kSecond}) {
    Job job = KilledAfter(age);
    EndEarlier(job.processes[1], SIGKILL, kSecond + 20 * kMs);
    EndEarlier(job.processes[0], SIGSEGV, kSecond);
    const Finding verdict = VerdictOf(job);
    const bool clear = age == 2 * kSecond;
    EXPECT_EQ(verdict.kind, clear ? FindingKind::kKilled : FindingKind::kCrash);
    EXPECT_THAT(verdict.culprits, ElementsAre(clear ? 1 : 0));
    EXPECT_EQ(testing::Value(verdict.notes, Contains(HasSubstr("not certain"))), !clear);
  }
}

TEST(FirstToDie, IsNoneOfKillsThatTheClocksCannotTellApart) {
  EXPECT_THAT(VerdictOf(KilledAfter(kSecond)).summary, HasSubstr("the whole job"));
  Job hydra = KilledAfter(kSecond);
  for (model::Process& process : hydra.processes) {
    process.facts[fact::kLauncher] = "hydra";
    process.dump.death->order = 1;
    process.dump.death->time += process.rank * kMs;
  }
  Job blurred = KilledAfter(10'000 * kSecond);
  EndEarlier(blurred.processes[2], SIGKILL, 600 * kMs);
  for (const Job& job : {hydra, blurred}) {
    const Finding verdict = VerdictOf(job);
    EXPECT_EQ(verdict.kind, FindingKind::kKilled);
    EXPECT_THAT(verdict.culprits, IsEmpty());
    EXPECT_THAT(verdict.notes, Contains(HasSubstr("Which rank died first is not known")));
  }
}

void LoseAPeerAndAbort(model::Process& process, DurationNs lead) {
  EndEarlier(process, SIGABRT, lead);
  process.failures.push_back({.layer = Layer::kUcp,
                              .time = process.fault->time - kMs,
                              .name = "UCS_ERR_CONNECTION_RESET"});
}

TEST(FirstToDie, IsNotARankThatLostAPeerWithinTheError) {
  Job job = KilledAfter(10'000 * kSecond);
  EndEarlier(job.processes[1], SIGSEGV, 5 * kSecond);
  LoseAPeerAndAbort(job.processes[0], 5 * kSecond + 500 * kMs);
  EXPECT_THAT(VerdictOf(job).culprits, ElementsAre(1));
}

TEST(LostHost, MakesNoCulpritOfTheRankThatNoticed) {
  Job job = KilledAfter(2 * kSecond);
  LoseAPeerAndAbort(job.processes[0], kSecond);
  ASSERT_EQ(VerdictOf(job).kind, FindingKind::kCrash);
  job.processes.pop_back();
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kInconclusive);
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("rank 0, which had lost its connection")));
}

void KeepOnlyAnEarlierDump(model::Process& process) {
  process.dump.death.reset();
  process.dump.time = process.threads[0].left_time + kMs;
}

TEST(LostHost, MakesNoCulpritOfTheFirstRankThatWasCleanedUp) {
  Job job = KilledAfter(100 * kSecond);
  KeepOnlyAnEarlierDump(job.processes[1]);
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kInconclusive);
  EXPECT_THAT(verdict.summary, HasSubstr("the record of rank 1 stops at"));
}

TEST(LostHost, DoesNotMakeAStalledJobHealthy) {
  Job job = KilledAfter(1000 * kSecond);
  for (model::Process& process : job.processes) {
    process.dump.death.reset();
    process.dump.stall_timeout = 10 * kSecond;
  }
  KeepOnlyAnEarlierDump(job.processes[1]);
  const Finding verdict = VerdictOf(job);
  EXPECT_EQ(verdict.kind, FindingKind::kInconclusive);
  EXPECT_THAT(verdict.summary, HasSubstr("the record of rank 1 stops at"));
}

TEST(LostHost, MayHoldTheMajorityOfADisagreement) {
  Job job = InStep(5, {kRight, kRight}, 1).Finish();
  model::Collective& odd = job.processes[0].comms[0].recent[0];
  odd.signature.op = OpNamed("MPI_Bcast");
  odd.hash = 1;
  const auto culprits = [&] { return analysis::Situation(job).disagreements.at(0).culprits; };
  job.processes.pop_back();
  EXPECT_THAT(culprits(), ElementsAre(0));
  job.processes.pop_back();
  EXPECT_THAT(culprits(), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace uctrace::test
