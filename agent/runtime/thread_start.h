// New threads: each gets a stack for signal handlers, and the application's own are counted.
#pragma once

namespace uctrace::agent {

// Those that exist already count as the application's, for good.
void StartCountingThreads();

}  // namespace uctrace::agent
