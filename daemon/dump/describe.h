// A process as the API shows it.
#pragma once

#include "daemon/host/config.h"
#include "daemon/watch/segment.h"
#include "model/process.h"
#include "proto/daemon.pb.h"

namespace uctrace::daemon {

// `now` is when the process was read.
proto::Process Describe(const model::Process& process, model::TimeNs now);

proto::Info InfoFor(uint32_t uid, const Config& config);

// What the kernel and the segment say, or why it cannot be read.
proto::Report ReadReport(const Segment& segment, const Config& config);

}  // namespace uctrace::daemon
