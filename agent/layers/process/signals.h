// What the rest of the process layer needs to know of the handlers that are running.
#pragma once

namespace uctrace::agent::process {

// If the calling thread is in the handler of a signal, notes that signal and returns true: what the
// handler does is its consequence.
bool TryNoteHandledSignal();

}  // namespace uctrace::agent::process
