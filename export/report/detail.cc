#include "export/report/detail.h"

#include <algorithm>
#include <map>
#include <utility>

namespace uctrace::exports::report {
namespace {

constexpr size_t kLeastSteps = 4;  // Of each series, however many there are.

}  // namespace

void DetailKeeper::Sum::Add(const Sum& other) {
  first = std::min(first, other.first);
  last = std::max(last, other.last);
  time = static_cast<int64_t>(static_cast<uint64_t>(time) + other.time);
  count += other.count;
  bytes += other.bytes;
}

DetailKeeper::DetailKeeper(DetailPlan plan, const SeriesTable& series)
    : plan_(std::move(plan)),
      series_(series),
      around_anchor_(plan_.singles / std::max<size_t>(4 * plan_.anchors.size(), 1)) {}

void DetailKeeper::Add(const Row& row) {
  if ((row.flags & kUnfinished) != 0) return pinned_.push_back(row);
  if (row.end() < plan_.since || row.start > plan_.until) return Retire(row);
  for (; next_anchor_ < plan_.anchors.size() && row.start >= plan_.anchors[next_anchor_];
       ++next_anchor_) {
    const auto before = recent_.end() - std::min<ptrdiff_t>(std::ssize(recent_), around_anchor_);
    pinned_.insert(pinned_.end(), before, recent_.end());
    recent_.erase(before, recent_.end());
    to_pin_ = around_anchor_;
  }
  if (to_pin_ > 0) {
    --to_pin_;
    pinned_.push_back(row);
  } else {
    recent_.push_back(row);
  }
  while (!recent_.empty() && recent_.size() + pinned_.size() > plan_.singles) {
    Retire(recent_.front());
    recent_.pop_front();
  }
}

void DetailKeeper::Retire(const Row& row) {
  if (row.span >> step_bits_ != 0 && series_[row.series].kind != Kind::kPart) {
    long_.push_back(row);
  } else {
    AddToSums(row);
  }
  while (sum_count_ + long_.size() > std::max(plan_.sums, kLeastSteps * (summed_series_ + 1))) {
    Coarsen();
  }
}

void DetailKeeper::AddToSums(const Row& row) {
  ++summarised_;
  const Series& series = series_[row.series];
  // No view counts these: they only end what another row began.
  if ((series.flags & kCompletion) != 0) return;
  if (series.kind == Kind::kPart && (series.flags & kSends) == 0) return;

  const int64_t step = row.start >> step_bits_;
  const int64_t edge = (step + 1) << step_bits_;
  Sum sum = {step, row.start, std::min(row.end(), edge), row.time, row.count, row.bytes};
  if (row.end() > edge && row.time > 0) {
    const double beyond = static_cast<double>(row.end() - edge) / static_cast<double>(row.span);
    const auto time = static_cast<int64_t>(beyond * static_cast<double>(row.time));
    sum.time -= time;
    AddSum(row.series, {step + 1, edge, row.end(), time});
  }
  AddSum(row.series, sum);
}

void DetailKeeper::AddSum(uint32_t series, const Sum& sum) {
  if (series >= sums_.size()) sums_.resize(series + 1);
  std::vector<Sum>& sums = sums_[series];
  if (sums.empty()) ++summed_series_;
  const auto place = !sums.empty() && sums.back().step == sum.step
                         ? sums.end() - 1
                         : std::ranges::lower_bound(sums, sum.step, {}, &Sum::step);
  if (place != sums.end() && place->step == sum.step) return place->Add(sum);
  sums.insert(place, sum);
  ++sum_count_;
}

void DetailKeeper::Coarsen() {
  ++step_bits_;
  sum_count_ = 0;
  for (std::vector<Sum>& sums : sums_) {
    size_t kept = 0;
    for (Sum sum : sums) {
      sum.step >>= 1;
      if (kept > 0 && sums[kept - 1].step == sum.step) {
        sums[kept - 1].Add(sum);
      } else {
        sums[kept++] = sum;
      }
    }
    sums.resize(kept);
    sum_count_ += kept;
  }
  std::erase_if(long_, [&](const Row& row) {
    const bool is_short = row.span >> step_bits_ == 0;
    if (is_short) AddToSums(row);
    return is_short;
  });
}

uint64_t DetailKeeper::Finish(std::vector<Row>& rows) {
  rows.insert(rows.end(), recent_.begin(), recent_.end());
  rows.insert(rows.end(), pinned_.begin(), pinned_.end());
  rows.insert(rows.end(), long_.begin(), long_.end());
  // The sums of a step share one extent, which takes no room to repeat.
  std::map<int64_t, Sum> steps;
  for (const std::vector<Sum>& sums : sums_) {
    for (const Sum& sum : sums) steps.try_emplace(sum.step, sum).first->second.Add(sum);
  }
  for (uint32_t series = 0; series < sums_.size(); ++series) {
    for (const Sum& sum : sums_[series]) {
      const Sum& step = steps[sum.step];
      rows.push_back({.start = step.first,
                      .span = step.last - step.first,
                      .time = sum.time,
                      .count = sum.count,
                      .bytes = sum.bytes,
                      .series = series,
                      .flags = kSummary});
    }
  }
  return summarised_;
}

}  // namespace uctrace::exports::report
