// From a segment to an event directory.
#pragma once

#include "daemon/dump/placement.h"
#include "daemon/dump/task.h"
#include "symbols/resolver.h"

namespace uctrace::daemon {

// Fills `reply` as far as it gets. Removes the segment of a dead process, unless another attempt
// may yet write its dump.
void WriteDump(const Task& task, int segment_fd, symbols::Resolver& resolver,
               const Announce& announce, Reply& reply);

}  // namespace uctrace::daemon
