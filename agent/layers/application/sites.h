// Where in the program an annotation is.
#pragma once

#include <cstdint>

#include "agent/ops.h"

namespace uctrace::agent::application {

// How one of the agent's functions was called.
struct Caller {
  const void* return_address;
  const void* frame;  // The function's own.
  void (*via)();      // A procedure of the Fortran module, or null.
};

// Only in a function that the program calls.
#define UCTRACE_CALLER(via) \
  Caller { __builtin_return_address(0), __builtin_frame_address(0), via }

// The id of the site's row, or 0 if there is no room.
uint32_t SiteFor(Op op, const Caller& caller);

}  // namespace uctrace::agent::application
