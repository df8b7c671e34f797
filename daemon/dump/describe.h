// A process as the API shows it.
#pragma once

#include "daemon/host/config.h"
#include "daemon/watch/segment.h"
#include "model/process.h"
#include "model/requests.h"

namespace uctrace::daemon {

// `now` is when the process was read.
model::ProcessSummary Describe(const model::Process& process, model::TimeNs now);

model::DaemonInfo InfoFor(uint32_t uid, const Config& config);

// What the kernel and the segment say, or why it cannot be read.
model::Report ReadReport(const Segment& segment, const Config& config);

}  // namespace uctrace::daemon
