// The handlers that calls.def names, but for the inlined ones of point_to_point.h. Each records its
// call, forwards it and returns MPI's result.
#pragma once

#include "agent/mpi/invocation.h"

namespace uctrace::agent::mpi {

using Handler = int(Thread& thread, const Invocation& invocation);

Handler Init, Finalize, Abort, Other;                                         // lifecycle.cc
Handler MakePersistent, MakePartitioned, SendReceive, Probe, ReceiveMatched;  // point_to_point.cc
Handler Start, Wait, Inspect, Cancel, FreeRequest;                            // completion.cc
Handler Collective, MakeComm, NameComm, FreeComm, Access;                     // collectives.cc
Handler OpenEpoch, CloseEpoch;                                                // epochs.cc
Handler MakeHandle, FreeHandle;                                               // handles.cc

// For a thread's first MPI call. Null if the call is only to be forwarded.
Thread* AttachMpiThread(Op op);

// For a call that is not recorded, as inside another: what it frees must still be forgotten, and
// an abort noted.
void NoteUnrecorded(const Invocation& invocation);

}  // namespace uctrace::agent::mpi
