// The connection to the node's daemon. Nothing here ever waits for it.
#pragma once

namespace uctrace::agent {

void RegisterWithDaemon();

// Asks for a `schedule` dump after an error.
void RequestDump();

// Likewise for uctrace_dump. Safe in a signal handler.
void RequestDumpForApplication();

// Has the daemon listen for GPU errors now, and not only after its next look at the segment.
void AnnounceGpu();

// For the child of a fork: its copy of the socket would hide the parent's death.
void CloseDaemonLink();

}  // namespace uctrace::agent
