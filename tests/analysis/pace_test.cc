// slowdown, and why a rank was late, over runs longer than a test may take.
#include <gmock/gmock.h>

#include <functional>

#include "analysis/findings/extra_time.h"
#include "analysis/findings/rules.h"
#include "model/facts.h"
#include "tests/analysis/made_up_job.h"

namespace uctrace::test {
namespace {

using model::DurationNs;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr DurationNs kMinute = 60 * kSecond;
constexpr DurationNs kTenHours = 600 * kMinute;

struct MinuteOfRank {
  uint64_t calls = 6000;
  DurationNs outside_each = 8 * kMs;
  uint64_t weight = 100;
  uint64_t bytes_each = 1000;
};

// Eight ranks on two hosts, with a window every ten minutes.
std::vector<analysis::Finding> SlowdownsOf(
    const std::function<MinuteOfRank(int minute, int rank)>& minute_of) {
  model::Job job = FinishedJob(8, kTenHours);
  for (model::Process& process : job.processes) {
    process.facts[fact::kHost] = process.rank < 6 ? "node1" : "node2";
    AddSite(process, "MPI_Allreduce", 10);
    model::Window sum{kJobStart};
    for (int minute = 0; minute <= 600; ++minute) {
      if (minute % 10 == 0) process.threads[0].windows.push_back(sum);
      const auto [calls, outside_each, weight, bytes_each] = minute_of(minute, process.rank);
      sum = {sum.time + kMinute,
             sum.outside + static_cast<DurationNs>(calls) * outside_each,
             sum.calls + calls,
             sum.bytes + calls * bytes_each,
             {sum.mix[0] + calls * weight, sum.mix[1] + calls * 7}};
    }
  }
  return analysis::FindSlowdown(analysis::Situation(job));
}

TEST(Slowdown, HasItsMomentItsSizeAndItsHost) {
  const auto findings = SlowdownsOf([](int minute, int rank) -> MinuteOfRank {
    if (minute < 30) return {100, 500 * kMs, 20};  // It reads its input.
    if (minute < 273) return {};
    return {3000, rank < 6 ? 8 * kMs : 18 * kMs};
  });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_NEAR(findings[0].moment - kJobStart, 273 * kMinute, kMinute);
  EXPECT_THAT(findings[0].summary, testing::ContainsRegex("fell by (49|50)%"));
  EXPECT_THAT(findings[0].summary, HasSubstr("ranks 6-7, all on node2, took longer"));
  EXPECT_THAT(findings[0].culprits, ElementsAre(6, 7));
}

TEST(Slowdown, BlamesNoRankIfOnlyTheCallsTookLonger) {
  const auto findings = SlowdownsOf(
      [](int minute, int) { return minute < 300 ? MinuteOfRank{} : MinuteOfRank{3000}; });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_THAT(findings[0].culprits, IsEmpty());
  EXPECT_THAT(findings[0].summary, HasSubstr("went to MPI calls"));
}

TEST(Slowdown, IsNoOtherPhaseNoPauseNoWarmUpAndNoMinority) {
  const auto after = [](int from, int to, MinuteOfRank other, int ranks = 8) {
    return SlowdownsOf([=](int minute, int rank) {
             return minute >= from && minute < to && rank < ranks ? other : MinuteOfRank{};
           })
        .size();
  };
  EXPECT_EQ(after(300, 600, {3000}), 1);
  EXPECT_EQ(after(300, 600, {.calls = 3000, .weight = 110}), 0);
  EXPECT_EQ(after(300, 600, {.calls = 3000, .bytes_each = 2000}), 0);
  EXPECT_EQ(after(300, 400, {0}), 0);
  EXPECT_EQ(after(0, 20, {24000, kMs}), 0);
  EXPECT_EQ(after(300, 600, {3000}, 2), 0);
  EXPECT_EQ(after(300, 600, {5400}), 0);
}

// Of 10 s, rank 0 works for 2 and polls for 8. Rank 1 never waits.
std::string CauseOf(model::Scheduling late) {
  model::Job job = FinishedJob(2);
  AddSite(job.processes[0], "MPI_Barrier", 10, 100, 8 * kSecond);
  AddSite(job.processes[1], "MPI_Barrier", 10, 100, 0);
  late.span = 10 * kSecond;
  late.all_cpu += late.cpu;
  job.processes[0].scheduling.Edit() = {.span = late.span, .cpu = late.span, .all_cpu = late.span};
  job.processes[1].scheduling.Edit() = late;
  for (model::Process& process : job.processes) process.threads[0].tid = process.own_pid;
  analysis::Finding finding;
  analysis::ExplainExtraTime(job, 1, 0, finding);
  return finding.notes.empty() ? "" : finding.notes[0];
}

TEST(ExtraTime, HasItsCause) {
  EXPECT_EQ(CauseOf({.cpu = 10 * kSecond}),
            "Compared with rank 0, rank 1 computed for 8.0 s more.");
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond, .delay = 8 * kSecond}),
              HasSubstr("rank 1 waited for a CPU for 8.0 s more."));
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond}), HasSubstr("slept or was blocked for 8.0 s more."));
  EXPECT_THAT(CauseOf({.cpu = 5 * kSecond, .delay = 5 * kSecond}),
              HasSubstr("waited for a CPU for 5.0 s more, and computed for 3.0 s more."));
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond, .major_faults = 9000}), HasSubstr("paged (9000 more"));
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond, .io_bytes = 1 << 30}), HasSubstr("did I/O (1.0 GiB"));
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond, .all_cpu = 20 * kSecond}), HasSubstr("other threads"));
  EXPECT_THAT(CauseOf({.cpu = 10 * kSecond, .all_system = 7 * kSecond, .io_bytes = 1 << 30}),
              HasSubstr("8.0 s more on I/O"));
  EXPECT_THAT(CauseOf({.cpu = 10 * kSecond, .all_system = 7 * kSecond, .minor_faults = 4'000'000}),
              HasSubstr("8.0 s more on paging"));
  EXPECT_THAT(CauseOf({.cpu = 2 * kSecond, .major_faults = 3, .io_bytes = 4096}),
              HasSubstr("slept"));
}

}  // namespace
}  // namespace uctrace::test
