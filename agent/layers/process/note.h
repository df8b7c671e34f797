// The note on where the process began to end. All of it is safe in a signal handler.
//
// There is room for one. A signal's stays for as long as its handler runs, so that what the handler
// does is not taken for the cause.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

namespace uctrace::agent::process {

// `in_handler` says that the thread is in a handler of the program.
void NoteSignal(const siginfo_t& info, const ucontext_t& context, bool in_handler);

// For MPI_Abort and exit, with the caller's own stack.
void NoteLeaving(bool aborts);

void NoteTermination(const siginfo_t& info);

// Whether the note is of this signal in the calling thread, and its handler has not been left.
bool IsNoted(int signal);

// The handler has returned or jumped away. Unless it has raised the signal again, the process goes
// on.
void NoteHandlerLeft(bool passed_on);

uintptr_t StackPointerOf(const ucontext_t& context);

// Whether the kernel could not have put a handler's frame on the interrupted stack.
bool IsStackExhausted(const ucontext_t& context);

}  // namespace uctrace::agent::process
