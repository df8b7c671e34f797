// The table of MPI and UCX errors.
#pragma once

#include <cstdint>

#include "recorder/abi.h"

namespace uctrace::agent {

// Makes room ahead of time: an error must be noted however full the tables are by then.
bool TryReserveFailures();

// Adds the number, time and thread. Returns the number.
uint64_t NoteFailure(abi::ErrorRow failure);

// The failed call has returned to the application.
void NoteFailureReturned(uint64_t number);

// Notes an error of UCX, with the call that the thread is inside, and asks for a dump.
void NoteUcxFailure(Layer layer, int32_t code, const char* name, const char* text);

}  // namespace uctrace::agent
