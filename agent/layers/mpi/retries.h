// Tells a loop that only posts, tests and cancels receives, and so waits: see abi::RetryLoop.
#pragma once

#include "agent/layers/mpi/requests.h"

namespace uctrace::agent::mpi {

// After the record of its end. No other call does any work for this.
void NoteCancelledReceive(Thread& thread, const Request& request);

}  // namespace uctrace::agent::mpi
