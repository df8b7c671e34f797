// A process that annotates, or uses UCX, is recorded from before it starts MPI.
#pragma once

namespace uctrace::fact {

// Nanoseconds from the start of the recording to that of MPI. Absent if MPI started the
// recording and it is not traced.
inline constexpr char kMpiDelay[] = "mpi.delay_ns";

}  // namespace uctrace::fact
