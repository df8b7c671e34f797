// Waits that may be a hang, where the rows that would tell were dropped or retired.
#pragma once

#include <string>
#include <vector>

#include "analysis/situation.h"

namespace uctrace::analysis {

struct LostEvidence {
  std::vector<ProcessIndex> waiters;  // Empty if no hang is in doubt for this cause.
  std::vector<std::string> reasons;   // "3 requests not tracked"
};

LostEvidence FindLostEvidence(const Situation& situation);

}  // namespace uctrace::analysis
