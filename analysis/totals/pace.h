// A rank's totals over any part of its run, from the windows of its main thread.
#pragma once

#include <array>
#include <span>

#include "model/process.h"

namespace uctrace::analysis {

struct SpanTotals {
  double time = 0;  // These two are nanoseconds.
  double outside = 0;
  double calls = 0;
  double bytes = 0;
  std::array<double, 6> mix{};

  double Rate() const { return time > 0 ? calls / time : 0; }
};

// Times count from the first window, which is the end of MPI_Init.
class PaceCurve {
 public:
  explicit PaceCurve(const model::Process& process);

  // The instants for which the totals are exact. Between them they are interpolated.
  size_t size() const { return windows_.size(); }
  double TimeAt(size_t index) const {
    return static_cast<double>(windows_[index].time - windows_[0].time);
  }
  double length() const { return windows_.empty() ? 0 : TimeAt(size() - 1); }
  model::TimeNs origin() const { return windows_.empty() ? 0 : windows_[0].time; }

  SpanTotals Between(double from, double to) const;

 private:
  SpanTotals UpTo(double time) const;

  std::span<const model::Window> windows_;
};

}  // namespace uctrace::analysis
