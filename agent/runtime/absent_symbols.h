// Keeps a program from taking a wrapper for a function that its libraries do not have.
//
// Programs probe for MPI, and for its newer calls, with dlsym or with weak references. A wrapper
// with no definition behind it is hidden from dlsym, and weak references to it are cleared. It
// still serves the references of a library that is loaded later. This is done when the agent loads.
#pragma once

namespace uctrace::agent {

// Does it again for an MPI that was loaded since.
void HideAbsentMpiSymbols();

// Once, when MPI has started. A look-up at a wrapper's first call would clear the program's
// dlerror(), and wait for any dlopen, whose constructors may be waiting for that call.
void RememberPresentSymbols();

}  // namespace uctrace::agent
