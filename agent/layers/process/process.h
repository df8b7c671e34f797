// The process layer: signals, exits, exceptions and output. It notes them in the segment, and
// otherwise leaves them as they would be without the agent.
#pragma once

namespace uctrace::agent::process {

// Reserves the segment's room for the notes on its end and on exceptions.
void Reserve();

// Goes in front of the handlers that are installed now, and of all later ones. Call it again after
// MPI or UCX has started: UCX installs its own without passing the agent.
void WatchSignals();

// Lets a handler run when the calling thread overflows its stack.
void EnsureAlternateStack();

// From now on, keeps the newest of standard output and error. For MPI's or UCX's start.
void KeepOutput();
void StopKeepingOutput();

// Notes the stack of the calling thread, which is about to call MPI_Abort.
void NoteAbort();

// Whether the calling thread is inside a handler of the program for a signal that can end it.
bool IsInWatchedHandler();

// For on_exit.
void NoteExit(int code, void* unused);

}  // namespace uctrace::agent::process
