// The handlers that calls.def names, but for the inlined ones of point_to_point.h, starts.h,
// waits.h and collectives.h. Each records its call, forwards it and returns MPI's result.
#pragma once

#include "agent/layers/mpi/invocation.h"

namespace uctrace::agent::mpi {

using Handler = int(Thread& thread, const Invocation& invocation);

Handler Init, Finalize, Abort, Other;                     // lifecycle.cc
Handler MakePersistent, MakePartitioned, ReceiveMatched;  // point_to_point.cc
Handler Inspect, Cancel, FreeRequest;                     // waits.cc
Handler MakeComm, NameComm, FreeComm, Access;             // collectives.cc
Handler OpenEpoch, CloseEpoch;                            // epochs.cc
Handler MakeHandle, FreeHandle;                           // handles.cc

struct Caller {
  Thread* thread = nullptr;  // Null if the call is only to be forwarded.
  const void* return_address = nullptr;
};

// Before a call, unless the thread's gate is open.
Caller Admit(Op op, Definition& definition, const void* return_address, const void* frame);

// After Admit, for a call that is not usual. `invocation` has the caller's return address.
int RecordAdmitted(Thread* thread, const Invocation& invocation, Handler* handler);

// For a usual call that has found no descriptor, or is otherwise not usual after all.
[[gnu::cold]] int RecordAgain(Thread& thread, const Invocation& invocation, Handler* handler);

// Admit and RecordAdmitted.
int RecordAnyCall(Invocation& invocation, Handler* handler);

}  // namespace uctrace::agent::mpi
