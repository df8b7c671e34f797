#include "analysis/totals/pace.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/totals/time_use.h"

namespace uctrace::analysis {

PaceCurve::PaceCurve(const model::Process& process) {
  const model::Thread* thread = TimeUseOf(process).state;
  if (thread != nullptr && thread->windows.size() > 1) windows_ = thread->windows;
}

SpanTotals PaceCurve::UpTo(double time) const {
  time = std::clamp(time, 0.0, length());
  const auto after = std::ranges::partition_point(
      windows_.subspan(1, size() - 2),
      [&](const model::Window& one) { return static_cast<double>(one.time - origin()) < time; });
  const model::Window& a = after[-1];
  const model::Window& b = *after;
  const double part = (time - static_cast<double>(a.time - origin())) /
                      std::max(static_cast<double>(b.time - a.time), 1.0);
  const auto at = [&](auto from, auto to) {
    return std::lerp(static_cast<double>(from), static_cast<double>(to), part);
  };
  SpanTotals sum{time, at(a.outside, b.outside), at(a.calls, b.calls), at(a.bytes, b.bytes)};
  std::ranges::transform(a.mix, b.mix, sum.mix.begin(), at);
  return sum;
}

SpanTotals PaceCurve::Between(double from, double to) const {
  if (windows_.empty()) return {};
  const SpanTotals a = UpTo(from);
  const SpanTotals b = UpTo(to);
  SpanTotals part{b.time - a.time, b.outside - a.outside, b.calls - a.calls, b.bytes - a.bytes};
  std::ranges::transform(b.mix, a.mix, part.mix.begin(), std::minus());
  return part;
}

}  // namespace uctrace::analysis
