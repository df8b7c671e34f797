// Failed MPI calls.
#pragma once

#include "agent/core/thread.h"
#include "agent/mpi/library.h"

namespace uctrace::agent::mpi {

// The thread's last call has returned this error to the application.
void NoteErrorReturn(Thread& thread, Op op, const Word* arguments, int code);

}  // namespace uctrace::agent::mpi
