// The note on the newest exception, of C++ or Python.
#pragma once

#include "recorder/abi_process.h"

namespace uctrace::agent::process {

void ReserveException();

// Adds the time, the thread and its last MPI call. It gives up if another thread is at it.
void NoteException(const abi::ExceptionRow& exception);

// Whether the note is of one that has ended a script.
bool HasUncaughtException();

}  // namespace uctrace::agent::process
