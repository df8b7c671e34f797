// Whether a job, or the members of one communicator, have come to a halt.
#pragma once

#include "analysis/situation.h"

namespace uctrace::analysis {

// No rank has made progress for the stall timeout.
bool IsAtAStandstill(const Situation& situation);

// And it is MPI that they do not get out of: some rank waits, or all are inside MPI_Finalize.
bool IsHung(const Situation& situation);

// Else the job has survived the disagreement, so far.
bool IsStuckAfter(const Situation& situation, const Disagreement& disagreement);

}  // namespace uctrace::analysis
