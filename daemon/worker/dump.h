// From a segment to an event directory.
#pragma once

#include "model/result.h"
#include "proto/worker.pb.h"
#include "symbols/resolver.h"

namespace uctrace::daemon {

// Fills `report` as far as it gets. Removes the segment of a dead process once its dump is on disk.
Status WriteDump(const proto::Task& task, int segment_fd, symbols::Resolver& resolver,
                 proto::Report& report);

}  // namespace uctrace::daemon
