// Which jobs the rules choose.
#include "store/retention/rules.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace uctrace::test {
namespace {

using aging::Cause;
using aging::Job;
using Jobs = std::vector<Job>;

constexpr model::TimeNs kNow = 1000;

// A letter for each job of 10 bytes, oldest first, and 1 ns apart up to now: h is healthy and f has
// failed; in capitals it still runs.
Jobs JobsLike(std::string_view letters, const std::string& work_path = "/a") {
  Jobs jobs;
  for (size_t i = 0; i < letters.size(); ++i) {
    jobs.push_back({.work_path = work_path,
                    .time = kNow - static_cast<model::TimeNs>(letters.size() - 1 - i),
                    .bytes = 10,
                    .failed = letters[i] == 'f' || letters[i] == 'F',
                    .spared = letters[i] == 'H' || letters[i] == 'F'});
  }
  return jobs;
}

// A dot for each job that stays, and for the others: too old, the user's jobs or bytes, the node's
// jobs or bytes, space.
std::string Causes(const Jobs& jobs) {
  std::string text;
  for (const Job& job : jobs) text += ".ojbJBs"[static_cast<int>(job.cause)];
  return text;
}

std::string ForUser(std::string_view letters, const config::Quota& quota) {
  Jobs jobs = JobsLike(letters);
  aging::ApplyUserQuota(jobs, quota, kNow);
  return Causes(jobs);
}

std::string ForRoom(std::string_view letters, uint64_t free, bool failure_waits) {
  Jobs jobs = JobsLike(letters);
  aging::MakeRoom(jobs, {.min_free = 80}, {1000, free}, failure_waits);
  return Causes(jobs);
}

TEST(AgingRules, ZeroIsNoLimitAndALimitMayBeReached) {
  EXPECT_EQ(ForUser("hfh", {}), "...");
  EXPECT_EQ(ForUser("hfh", {3, 30, 2}), "...");
  EXPECT_EQ(ForUser("", {1, 1, 1}), "");
}

TEST(AgingRules, NoFailureGoesForOneThatWouldFindNoRoomEvenSo) {
  EXPECT_EQ(ForRoom("ff", 9, true), "..");
}

TEST(AgingRules, HealthyJobsGoBeforeFailedOnesOldestFirst) {
  EXPECT_EQ(ForUser("fhfhf", {.max_jobs = 4}), ".j...");
  EXPECT_EQ(ForUser("fhfhf", {.max_jobs = 2}), "jj.j.");
  EXPECT_EQ(ForUser("fhfhf", {.max_bytes = 39}), ".b.b.");
}

TEST(AgingRules, WhatIsTooOldGoesFirstAndMakesRoom) {
  EXPECT_EQ(ForUser("ffhhf", {.max_jobs = 3, .max_age = 2}), "oo...");
}

TEST(AgingRules, TheNewestFailureOutlastsEveryLimit) {
  EXPECT_EQ(ForUser("ffhh", {1, 1, 1}), "o.jj");
}

TEST(AgingRules, ARunningJobCostsNoNewerJobItsPlaceAndIsNotTheNewestFailure) {
  EXPECT_EQ(ForUser("Hhh", {.max_jobs = 2}), "j..");
  EXPECT_EQ(ForUser("fF", {.max_jobs = 1}), ".j");
}

TEST(AgingRules, TheNodeKeepsEachUsersNewestFailure) {
  Jobs jobs = JobsLike("ffh", "/a");
  for (const Job& job : JobsLike("fh", "/b")) jobs.push_back(job);
  aging::ApplyNodeQuota(jobs, {.node = {.max_jobs = 1}}, kNow);
  EXPECT_EQ(Causes(jobs), "J.J.J");
}

TEST(AgingRules, AHugeFailureCountsForTheNodeOnlyAsMuchAsItsUserMayHave) {
  Jobs jobs = JobsLike("hh", "/a");
  jobs.push_back({.work_path = "/b", .time = kNow, .bytes = UINT64_MAX, .failed = true});
  aging::ApplyNodeQuota(jobs, {.user = {.max_bytes = 50}, .node = {.max_bytes = 69}}, kNow);
  EXPECT_EQ(Causes(jobs), "B..");
}

TEST(AgingRules, AFullDiskCostsFailuresOnlyForTheSakeOfANewOne) {
  EXPECT_EQ(ForRoom("hhhh", 80, false), "....");
  EXPECT_EQ(ForRoom("hhhh", 79, false), "ss..");
  EXPECT_EQ(ForRoom("fffffh", 0, false), ".....s");
  EXPECT_EQ(ForRoom("fffffh", 0, true), "sss..s");
  EXPECT_EQ(ForRoom("ff", 10, true), "s.");
}

Jobs RandomJobs(std::mt19937_64& random) {
  Jobs jobs(random() % 12);
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i] = {.work_path = "/a",
               .time = static_cast<model::TimeNs>(random() % 60 * 16 + i),  // No two alike.
               .bytes = random() % 100,
               .failed = random() % 3 == 0};
  }
  return jobs;
}

bool Fits(const Jobs& jobs, const config::Quota& quota) {
  uint64_t bytes = 0;
  for (const Job& job : jobs) bytes += job.bytes;
  return (quota.max_jobs == 0 || jobs.size() <= quota.max_jobs) &&
         (quota.max_bytes == 0 || bytes <= quota.max_bytes);
}

void ExpectLeastThatFits(const Jobs& jobs, const config::Quota& quota) {
  const auto worth = [](const Job& job) { return std::pair(job.failed, job.time); };
  const Job& dearest = *std::ranges::max_element(jobs, {}, worth);
  Jobs kept;
  Jobs for_room;
  for (const Job& job : jobs) {
    const bool stays = &job == &dearest && job.failed;
    const bool old = quota.max_age > 0 && kNow - job.time > quota.max_age;
    ASSERT_EQ(job.cause == Cause::kAge, old && !stays);
    ASSERT_TRUE(job.cause == Cause::kKept || !stays);
    if (job.cause != Cause::kAge) (job.cause == Cause::kKept ? kept : for_room).push_back(job);
  }
  ASSERT_TRUE(Fits(kept, quota) || (kept.size() == 1 && kept[0].failed));
  if (for_room.empty()) return;
  const Job& last = *std::ranges::max_element(for_room, {}, worth);
  for (const Job& job : kept) ASSERT_GT(worth(job), worth(last));
  kept.push_back(last);
  ASSERT_FALSE(Fits(kept, quota));
}

TEST(AgingRules, RemoveTheLeastThatMeetsAnyQuotaAndThenNothingMore) {
  for (int seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Jobs jobs = RandomJobs(random);
    if (jobs.empty()) continue;
    const config::Quota quota{random() % 8, random() % 4 * 100,
                              static_cast<model::DurationNs>(random() % 4 * 300)};
    aging::ApplyUserQuota(jobs, quota, kNow);
    ExpectLeastThatFits(jobs, quota);
    const std::string first = Causes(jobs);
    aging::ApplyUserQuota(jobs, quota, kNow);
    EXPECT_EQ(Causes(jobs), first);
  }
}

TEST(AgingRules, NoUserCostsAnotherAJobWhileTheNodeHasRoomForBothQuotas) {
  const config::Aging rules{.user = {4, 200}, .node = {8, 400}};
  for (int seed = 0; seed < 3000; ++seed) {
    std::mt19937_64 random(seed);
    Jobs greedy = RandomJobs(random);
    for (Job& job : greedy) {
      job.bytes = random() >> random() % 64;
      job.spared = random() % 2 == 0;
    }
    aging::ApplyUserQuota(greedy, rules.user, kNow);
    Jobs jobs = JobsLike("hfhh", "/b");
    std::ranges::copy(greedy, std::back_inserter(jobs));
    aging::ApplyNodeQuota(jobs, rules, kNow);
    ASSERT_EQ(Causes(jobs).substr(0, 4), "....") << "seed " << seed;
  }
}

}  // namespace
}  // namespace uctrace::test
