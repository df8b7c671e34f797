// The stacks of a living process, and that of the thread which began its end.
#pragma once

#include <string>

#include "model/process.h"
#include "recorder/reader.h"

namespace uctrace::daemon {

inline constexpr char kNoStacks[] = "no stacks";  // Begins the note that says why there are none.

// Adds a stack for each thread of the process `dump.pid` and the modules that they need, or else a
// note. It touches that process only if it has this segment mapped.
void AddLiveStacks(int segment_fd, const recorder::Snapshot& snapshot, model::Process& process);

// Adds the stack that the agent noted, unless the process got over that. Returns its maps.
std::string AddNotedStack(const recorder::Snapshot& snapshot, model::Process& process);

}  // namespace uctrace::daemon
