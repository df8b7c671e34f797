// The process's Python interpreter, if it has one whose layout is known.
#pragma once

#include <cstdint>
#include <span>

#include "recorder/abi_process.h"
#include "recorder/python.h"

namespace uctrace::agent::process::python {

// When the agent loads. Returns whether an MPI launcher has started an interpreter, whose script
// may fail before it reaches MPI. StartIfLaunched then watches for that, once it has started.
bool ExpectStart();
void StartIfLaunched();

// When MPI or UCX starts. `inside` is an address in an extension, or null. Returns whether there is
// a Python that can be read.
bool Start(const void* inside);

// Where the calling thread is. Its own frame and code cannot change while it is in native code, so
// they are read directly, and without the interpreter's lock.
recorder::python::Position CurrentPosition();
// Tells a position from that of a later code object at the same address, too.
uint64_t DigestOf(const recorder::python::Position& position);
abi::ScriptSiteRow Describe(const recorder::python::Position& position, uint32_t site);

// Of the calling thread. Both are safe in a signal handler.
uint32_t ReadFrames(std::span<abi::ScriptFrame> frames);
void NoteHandledException();

}  // namespace uctrace::agent::process::python
