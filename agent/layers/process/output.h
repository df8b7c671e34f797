// What the note on a signal needs of the output.
#pragma once

namespace uctrace::agent::process {

// Tells what the program printed from what the signal's handlers will. Safe in a signal handler.
void MarkOutputAtSignal(int signal);

}  // namespace uctrace::agent::process
