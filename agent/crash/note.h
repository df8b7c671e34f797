// What is kept of a signal. All of it is safe in a signal handler.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace uctrace::agent::crash {

// Returns false if it left an earlier note in place.
bool NoteSignal(const siginfo_t& info, const ucontext_t& context);

// The previous handler has returned, so the process may go on.
void NoteHandlerReturned();

// Whether the kernel could not have put a handler's frame on the interrupted stack.
bool IsStackExhausted(const ucontext_t& context);

}  // namespace uctrace::agent::crash
