// Puts the times of all hosts on one clock.
#pragma once

#include <vector>

#include "analysis/links.h"
#include "model/job.h"

namespace uctrace::analysis {

inline constexpr model::DurationNs kMillisecond = 1'000'000;
inline constexpr model::DurationNs kSecond = 1000 * kMillisecond;

// Ranks leave MPI_Init at about the same instant, which gives away a clock that is far off.
class Clocks {
 public:
  // Times of different hosts that are closer than this are in no known order.
  static constexpr model::DurationNs kTolerance = 250 * kMillisecond;

  explicit Clocks(const model::Job& job);

  // 0 stays "never".
  model::TimeNs JobTime(ProcessIndex process, model::TimeNs local) const {
    return local == 0 ? 0 : local - offsets_[process];
  }
  model::TimeNs LocalTime(ProcessIndex process, model::TimeNs of_job) const {
    return of_job == 0 ? 0 : of_job + offsets_[process];
  }

 private:
  std::vector<model::DurationNs> offsets_;
};

}  // namespace uctrace::analysis
