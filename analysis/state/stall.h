// Whether a job, or the members of one communicator, have come to a halt.
#pragma once

#include <vector>

#include "analysis/situation.h"

namespace uctrace::analysis {

// The number of a collective on `comm` that the process waits in; 0 if there is none.
uint64_t AwaitedCollective(const Situation& situation, ProcessIndex index, uint32_t comm);

// Those that have waited too long, whether or not the cause is known.
std::vector<ProcessIndex> OverdueWaiters(const Situation& situation);

// It is deadlocked, waits for an absent rank, or IsHung.
bool IsStuck(const Situation& situation);

// No rank has made progress for too long.
bool IsAtAStandstill(const Situation& situation);

// The ranks that lived when they were last dumped, which was before the job's first end or long
// before the newest dump of another host. What became of them is not known.
std::vector<ProcessIndex> OutOfDate(const Situation& situation);

// And it is MPI that they do not get out of: some rank waits, or all are inside MPI_Finalize.
bool IsHung(const Situation& situation);

// Whether the members have halted in the disputed collective, or in a later one.
bool HaveHaltedAfter(const Situation& situation, const Disagreement& disagreement);

}  // namespace uctrace::analysis
