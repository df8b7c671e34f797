// The errors that UCX reported on the way to a hang or a kill.
#pragma once

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// Counts those before the job's first end, and quotes the first and last of the rank with most.
void NoteUcxErrors(const Situation& situation, Finding& finding);

}  // namespace uctrace::analysis
