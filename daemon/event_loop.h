// The daemon's main thread: its socket, its agents' connections and its signals.
#pragma once

#include "daemon/config.h"
#include "os/fd.h"

namespace uctrace::daemon {

// Call it before any thread starts. Workers inherit it, and so outlast a signal to the whole job.
void BlockStopSignals();

// Returns when the daemon was told to stop or, if it is private, is no longer needed.
Status Serve(const Config& config, os::ScopedFd listener);

}  // namespace uctrace::daemon
