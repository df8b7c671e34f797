// Where and why a rank spent more time outside its waits than another.
#pragma once

#include "analysis/finding.h"
#include "model/job.h"

namespace uctrace::analysis {

inline constexpr char kAdviceOnExtraTime[] =
    "Look for extra work, input or output in the slow rank, or for a CPU that is slower or shared.";

// Adds the stretches of code as evidence, and the cause as a note, as far as the record shows them.
void ExplainExtraTime(const model::Job& job, ProcessIndex slow, ProcessIndex typical,
                      Finding& finding);

}  // namespace uctrace::analysis
