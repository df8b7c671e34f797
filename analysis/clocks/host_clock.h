// How one host's clock relates to the job's.
#pragma once

#include <cstdint>
#include <vector>

#include "model/event.h"

namespace uctrace::analysis {

// Without evidence, a host's clock is taken to be this close to the job's.
inline constexpr model::DurationNs kAssumedClockError = 250'000'000;

enum class ClockBasis : uint8_t {
  kReference,  // The job's clock is this host's.
  kMeasured,   // Causes and effects bound it from both sides.
  kAssumed,
};

// The correction is linear between knots. The default is that of the reference.
struct HostClock {
  struct Knot {
    model::TimeNs time = 0;  // By the host's clock.
    double correction = 0;
    double error = 0;
  };

  ClockBasis basis = ClockBasis::kReference;
  std::vector<Knot> knots;  // In the order of time.
  // The correction's slope beyond the knots, and what the true one lies between everywhere.
  double slope = 0;
  double least_slope = 0;
  double most_slope = 0;
  double least_error = 0;  // Added to that of the knots.

  // All arguments are times of the host's clock.
  model::DurationNs Correction(model::TimeNs time) const;
  model::DurationNs Error(model::TimeNs time) const;
  model::DurationNs WorstError(model::TimeNs from, model::TimeNs to) const;
};

}  // namespace uctrace::analysis
