// The application's own call site, where that is not the wrapper's return address.
#pragma once

#include <atomic>

#include "agent/record/thread.h"

namespace uctrace::agent::mpi {

// Set once the process uses Fortran's bindings, mpi4py or UCTRACE_BACKTRACE.
extern constinit std::atomic<bool> indirect_callers;

// A call of a Fortran binding that has not yet returned.
struct FortranCall {
  uintptr_t frame = 0;  // 0 if there is none.
  const void* return_address = nullptr;
  Op op = Op::kNone;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local FortranCall fortran_call;

// `frame` is an address in a wrapper's stack frame.
inline bool IsInFortranCall(const void* frame) {
  return reinterpret_cast<uintptr_t>(frame) < fortran_call.frame;
}

// When MPI starts.
void PrepareCallers();

// What to give Thread::SiteFor, or null for a call that a binding makes for its own purposes.
const void* FindCaller(Thread& thread, Op op, const void* return_address, const void* frame);

}  // namespace uctrace::agent::mpi
