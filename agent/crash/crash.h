// Notes a fatal signal in the segment, and otherwise leaves it to whoever had it before.
#pragma once

namespace uctrace::agent::crash {

// Reserves the segment's room for a note.
void Reserve();

// Goes in front of the handlers that are installed now. Call it after MPI or UCX has started:
// Open MPI installs its own only where it finds none.
void InstallHandlers();

// For a program that is recorded before it starts MPI or UCX, which it may never do. They are
// withdrawn before MPI starts, so that it finds what it would have found without them.
void InstallInterimHandlers();
void WithdrawInterimHandlers();

// Lets a handler run when the calling thread overflows its stack.
void EnsureAlternateStack();

}  // namespace uctrace::agent::crash
