// The daemon's main thread: its socket, its signals and its timers.
#pragma once

#include "daemon/host/config.h"
#include "daemon/host/systemd.h"

namespace uctrace::daemon {

// Call it before any thread starts. Workers inherit it, and so outlast a signal to the whole job.
void BlockSignals();

// Returns when the daemon was told to stop or, if it is private, is no longer needed.
Status Serve(LiveConfig& config, Inheritance inheritance);

}  // namespace uctrace::daemon
