// Joining the rows of several nodes, and counting them.
#include "jobs/site/tally.h"

#include <gmock/gmock.h>

namespace uctrace::test {
namespace {

using jobs::ListedJob;

constexpr model::DurationNs kHour = 3'600'000'000'000;

// One node's part of a job of four ranks that took an hour.
ListedJob PartOn(const std::string& host, const std::string& key = "k:1", model::TimeNs start = 0) {
  return {{.key = key,
           .hosts = host,
           .start_time = start,
           .end_time = start + kHour,
           .world_size = 4,
           .ranks = 2,
           .verdict = model::kInconclusive}};
}

ListedJob FailureOn(const std::string& hosts, const std::string& culprits) {
  ListedJob job = PartOn(hosts);
  job.row.failed = true;
  job.row.culprit_hosts = culprits;
  return job;
}

std::vector<std::string> SuspectsOf(const std::vector<ListedJob>& all) {
  std::vector<std::string> names;
  for (const jobs::TallyRow& row : Tally(all, jobs::TallyBy::kHost, false)) {
    if (row.suspect) names.push_back(row.name);
  }
  return names;
}

TEST(JobRows, OfOneJobCountOnceAndAreHealthyOnlyWithEveryRank) {
  const auto merged = jobs::Merged({PartOn("n2"), PartOn("n1"), PartOn("n1", "k:1", 3 * kHour),
                                    PartOn("n1", "k:2", 1), PartOn("n1", "k:2", 1)});
  ASSERT_EQ(merged.size(), 3);
  EXPECT_EQ(merged[0].row.hosts, "n[1-2]");
  EXPECT_EQ(merged[0].row.verdict, "healthy");
  EXPECT_EQ(merged[1].row.verdict, "inconclusive") << "one node was asked under two names";
  EXPECT_EQ(merged[2].row.verdict, "inconclusive");
  EXPECT_TRUE(jobs::Merged({PartOn("n1"), FailureOn("n2", "n2")}).at(0).row.failed);
}

TEST(JobRows, LoseTheCoreHoursOfFailedJobs) {
  ListedJob failure = FailureOn("n[1-2]", "n2");
  failure.row.cores_per_rank = 3;
  const auto rows = Tally({failure, PartOn("n1")}, jobs::TallyBy::kHost, false);
  EXPECT_EQ(rows.at(0).name, "n2");
  EXPECT_DOUBLE_EQ(rows.at(0).core_hours_lost, 12);
  EXPECT_DOUBLE_EQ(rows.at(1).core_hours_lost, 0);
  EXPECT_DOUBLE_EQ(rows.at(1).core_hours, 6 + 4);
}

TEST(JobRows, MakeAHostSuspectOnlyBeyondItsShareAndBeyondChance) {
  std::vector<ListedJob> all(2, FailureOn("n[1-4]", "n3"));
  EXPECT_THAT(SuspectsOf(all), testing::IsEmpty());
  all.insert(all.end(), 20, FailureOn("n[1-4]", "n[1-4]"));
  all.insert(all.end(), 3, FailureOn("n[1-4]", "n3"));
  EXPECT_THAT(SuspectsOf(all), testing::ElementsAre("n3"));
  all.insert(all.end(), 300, PartOn("n3"));
  EXPECT_THAT(SuspectsOf(all), testing::IsEmpty()) << "it runs most jobs";
}

}  // namespace
}  // namespace uctrace::test
