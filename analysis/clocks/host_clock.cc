#include "analysis/clocks/host_clock.h"

#include <algorithm>
#include <cmath>

#include "model/bounds.h"

namespace uctrace::analysis {
namespace {

using Knot = HostClock::Knot;

// The knots on both sides of a time. Beyond the last or the first, both are that one.
struct Stretch {
  const Knot* before;
  const Knot* after;
  double slope;
  double growth;  // Of the error, for each nanosecond away from a knot.
};

Stretch StretchAt(const HostClock& clock, model::TimeNs time) {
  const auto next = std::ranges::upper_bound(clock.knots, time, {}, &Knot::time);
  const Knot& before = next == clock.knots.begin() ? *next : *(next - 1);
  const Knot& after = next == clock.knots.end() ? before : *next;
  const double slope = &before == &after ? clock.slope
                                         : (after.correction - before.correction) /
                                               static_cast<double>(after.time - before.time);
  return {&before, &after, slope, std::max(clock.most_slope - slope, slope - clock.least_slope)};
}

model::DurationNs Rounded(double ns) {
  constexpr auto kMost = static_cast<double>(kMaxNs);
  return std::llround(std::clamp(ns, -kMost, kMost));
}

// A few of them can be added to a time.
model::DurationNs RoundedError(double ns) { return std::min(Rounded(std::ceil(ns)), kMaxNs / 8); }

}  // namespace

model::DurationNs HostClock::Correction(model::TimeNs time) const {
  if (knots.empty()) return 0;
  const Stretch stretch = StretchAt(*this, time);
  return Rounded(stretch.before->correction +
                 stretch.slope * static_cast<double>(time - stretch.before->time));
}

model::DurationNs HostClock::Error(model::TimeNs time) const {
  if (knots.empty()) return RoundedError(least_error);
  const Stretch stretch = StretchAt(*this, time);
  const auto from = [&](const Knot& knot) {
    return knot.error + stretch.growth * std::abs(static_cast<double>(time - knot.time));
  };
  return RoundedError(least_error + std::min(from(*stretch.before), from(*stretch.after)));
}

model::DurationNs HostClock::WorstError(model::TimeNs from, model::TimeNs to) const {
  model::DurationNs worst = std::max(Error(from), Error(to));
  for (size_t i = 0; i + 1 < knots.size(); ++i) {
    const Knot& before = knots[i];
    const Knot& after = knots[i + 1];
    if (after.time < from || before.time > to) continue;
    // It peaks where the errors that grow from the two knots meet.
    const double growth = StretchAt(*this, before.time).growth;
    const auto length = static_cast<double>(after.time - before.time);
    const double rise = growth > 0 ? (length + (after.error - before.error) / growth) / 2 : 0;
    const model::TimeNs peak = before.time + Rounded(std::clamp(rise, 0.0, length));
    for (const model::TimeNs time : {before.time, peak, after.time}) {
      worst = std::max(worst, Error(std::clamp(time, from, to)));
    }
  }
  return worst;
}

}  // namespace uctrace::analysis
