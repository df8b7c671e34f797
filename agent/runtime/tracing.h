// What UCTRACE_TRACE changes in the agent. The daemon writes the trace.
#pragma once

#include <cstdint>

namespace uctrace::agent {

// The ring of a traced process's first thread, unless UCTRACE_BUFFER_SIZE says otherwise. It is
// all that bridges the times in which the drainer has no processor or waits for the disk.
uint64_t DefaultTracedRingBytes();

}  // namespace uctrace::agent
