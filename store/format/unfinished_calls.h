// The decoder times an unfinished call up to the snapshot, which for an orphaned segment may be
// days after the process died.
#pragma once

#include "model/process.h"

namespace uctrace::store {

// Ends the call's duration at the death of its process; at once, if nobody saw when that was.
void EndAtDeath(const model::Process& process, model::Event& event);

// Likewise for all of a process's calls.
void EndCallsAtDeath(model::Process& process);

}  // namespace uctrace::store
