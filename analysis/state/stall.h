// Whether a job, or the members of one communicator, have come to a halt.
#pragma once

#include <vector>

#include "analysis/situation.h"

namespace uctrace::analysis {

// No rank has made progress for the stall timeout.
bool IsAtAStandstill(const Situation& situation);

// The ranks that lived when they were last dumped, which was before the job's first end or long
// before the newest dump of another host. What became of them is not known.
std::vector<ProcessIndex> OutOfDate(const Situation& situation);

// And it is MPI that they do not get out of: some rank waits, or all are inside MPI_Finalize.
bool IsHung(const Situation& situation);

// Whether the members have halted in the disputed collective, or in a later one.
bool HaveHaltedAfter(const Situation& situation, const Disagreement& disagreement);

}  // namespace uctrace::analysis
