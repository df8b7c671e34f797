// Where and why a rank spent more time outside its waits than another.
#pragma once

#include <algorithm>

#include "analysis/finding.h"
#include "model/job.h"

namespace uctrace::analysis {

inline constexpr char kAdviceOnExtraTime[] =
    "Look for extra work, input or output in the slow rank, or for a CPU that is slower or shared.";

// What `victim` waited longer and `late` worked longer, with or without the longest of either. A
// Waiter has its TimeUse `use`, its `wait`, and the `steady` part of that.
template <typename Waiter>
double CostOfLateness(const Waiter& victim, const Waiter& late) {
  return std::max(
      std::min(victim.wait - late.wait, late.use.work - victim.use.work),
      std::min(victim.steady - late.steady, late.use.steady_work - victim.use.steady_work));
}

// Adds the stretches of code as evidence, and the cause as a note, as far as the record shows them.
void ExplainExtraTime(const model::Job& job, ProcessIndex slow, ProcessIndex typical,
                      Finding& finding);

}  // namespace uctrace::analysis
