// The CUDA memory of UCT operations: its place in their records, and its lifetime totals.
#pragma once

#include "agent/core/thread.h"
#include "agent/uct/interface.h"

namespace uctrace::agent::uct {

Reach ReachOf(const char* transport);

// Marks the record of an operation on `buffer`, which may be null. Returns the totals that it
// belongs to, or null if those are the endpoint's own for host memory.
abi::TrafficRow* MarkBuffer(Thread& thread, const Endpoint& endpoint, const void* buffer,
                            abi::Record& record);

}  // namespace uctrace::agent::uct
