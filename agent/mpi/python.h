// The line of Python that is calling mpi4py.
//
// mpi4py gives up the interpreter's lock around MPI calls, and Python's API needs it. But a
// thread's own frame and code cannot change while it is inside a call, so they are read directly.
#pragma once

#include <cstdint>

#include "recorder/abi.h"

namespace uctrace::agent::mpi::python {

// False unless mpi4py is loaded into a CPython whose layout is known.
bool Prepare();

bool IsInMpi4py(const void* address);

struct Position {
  uintptr_t code = 0;  // 0 if the thread runs no Python.
  int32_t offset = 0;  // In the bytecode.
};
Position CurrentPosition();

// Tells it from a later code object at the same address, too.
uint64_t DigestOf(const Position& position);

abi::ScriptSiteRow Describe(const Position& position, uint32_t site);

}  // namespace uctrace::agent::mpi::python
