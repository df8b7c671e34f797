#include "export/report/detail.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace uctrace::exports::report {
namespace {

constexpr int64_t kForever = int64_t{1} << 50;

struct Totals {
  uint64_t count = 0;
  uint64_t bytes = 0;
  int64_t time = 0;

  bool operator==(const Totals&) const = default;
};

std::map<uint32_t, Totals> BySeries(const std::vector<Row>& rows) {
  std::map<uint32_t, Totals> totals;
  for (const Row& row : rows) {
    Totals& sum = totals[row.series];
    sum = {sum.count + row.count, sum.bytes + row.bytes, sum.time + row.time};
  }
  return totals;
}

class Detail : public testing::Test {
 protected:
  // Calls one after another, whose lengths differ by many orders of magnitude.
  Detail() {
    std::mt19937_64 random(7);
    int64_t now = 0;
    for (int i = 0; i < 20'000; ++i) {
      const auto span = static_cast<int64_t>(random() % (uint64_t{2} << random() % 20));
      const uint32_t series = series_.Intern({.site = static_cast<uint32_t>(random() % 9)});
      calls_.push_back({now, span, span, 1, random() % 4096, 0, 0, series});
      now += span + static_cast<int64_t>(1 + random() % 1000);
    }
  }

  std::vector<Row> Keep(const DetailPlan& plan) {
    DetailKeeper keeper(plan, series_);
    for (const Row& call : calls_) keeper.Add(call);
    std::vector<Row> rows;
    const uint64_t summarised = keeper.Finish(rows);
    const auto is_single = [](const Row& row) { return (row.flags & kSummary) == 0; };
    EXPECT_EQ(summarised + std::ranges::count_if(rows, is_single), calls_.size());
    EXPECT_LE(rows.size(), plan.singles + plan.sums + 1);
    EXPECT_TRUE(BySeries(rows) == BySeries(calls_));
    for (const Row& row : rows) EXPECT_LE(row.time, row.span);
    return rows;
  }

  bool Holds(const std::vector<Row>& rows, size_t first, size_t last) const {
    return std::all_of(&calls_[first], &calls_[last] + 1, [&](const Row& call) {
      return std::ranges::any_of(rows, [&](const Row& row) {
        return row.start == call.start && (row.flags & kSummary) == 0;
      });
    });
  }

  SeriesTable series_;
  std::vector<Row> calls_;
};

TEST_F(Detail, HoldsTheNewestOneByOneAndLosesNoSum) {
  const std::vector<Row> rows = Keep({500, 300, 0, kForever});
  EXPECT_TRUE(Holds(rows, 19'500, 19'999));
  EXPECT_FALSE(Holds(rows, 19'400, 19'499));
  Keep({0, 300, 0, kForever});
}

TEST_F(Detail, HoldsWhatLiesAroundAnAnchorOrInAWindow) {
  const std::vector<Row> rows = Keep({400, 300, 0, kForever, {calls_[5000].start}});
  EXPECT_TRUE(Holds(rows, 4900, 5099));
  EXPECT_TRUE(Holds(rows, 19'800, 19'999));
  EXPECT_TRUE(Holds(Keep({400, 300, calls_[100].start, calls_[499].start}), 100, 499));
}

TEST_F(Detail, NeverSumsACallThatHasNotReturned) {
  calls_[3].flags = kUnfinished;
  EXPECT_TRUE(Holds(Keep({0, 300, 0, kForever}), 3, 3));
}

}  // namespace
}  // namespace uctrace::exports::report
