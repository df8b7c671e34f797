// Which ranks could not reach each other, though both lived.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analysis/situation.h"

namespace uctrace::analysis {

struct BrokenPath {
  ProcessIndex from = 0;
  // It could not reach at least one of these. In ascending order, and empty if unknown.
  std::vector<ProcessIndex> to;
  const model::Interface* near = nullptr;  // Of `from`. Either is null if unknown.
  const model::Interface* far = nullptr;   // Of `to`, if that is one process.
  // Empty if UCX reported nothing. Then `stuck` is a call or request that should have ended.
  std::string_view reason;
  std::optional<Operation> stuck;
  model::DurationNs waited = 0;
};

// Those that ended or halted the job, the best attested first.
std::vector<BrokenPath> FindBrokenPaths(const Situation& situation);

}  // namespace uctrace::analysis
