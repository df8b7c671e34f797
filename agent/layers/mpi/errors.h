// Failed MPI calls.
#pragma once

#include <span>

#include "agent/layers/mpi/library.h"
#include "agent/record/thread.h"

namespace uctrace::agent::mpi {

// The arguments of the call that the thread is inside, if that has a buffer. For a signal handler.
void DescribeCurrentCall(std::span<char> text);

// The thread's last call has returned this error to the application. Returns it.
[[gnu::cold]] int NoteErrorReturn(Thread& thread, Op op, const Word* arguments, int code);

}  // namespace uctrace::agent::mpi
