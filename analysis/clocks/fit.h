// From causes and effects to each host's offset, drift and remaining error.
#pragma once

#include <cstddef>
#include <vector>

#include "analysis/clocks/causality.h"
#include "analysis/clocks/host_clock.h"

namespace uctrace::analysis {

struct ClockFit {
  std::vector<HostClock> hosts;
  HostIndex reference = 0;
  // 0 unless the evidence contradicts itself. Then an effect may lie this long before its cause.
  model::DurationNs contradiction = 0;
};

// `start_up` is weaker evidence, which counts only where the rest leaves a clock in doubt.
ClockFit FitClocks(size_t hosts, Causality causality, SynchronizingCollective start_up);

}  // namespace uctrace::analysis
