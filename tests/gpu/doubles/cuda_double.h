// A libcuda.so.1 for machines without a GPU: enough of the driver, as its manual describes it, for
// UCX's cuda_copy and cuda_ipc transports and for Open MPI. The host cannot touch its device
// memory.
//
// It watches the agent, whose calls it tells by their return address:
//   CUDA_DOUBLE_LOG=FILE             appends the name of each function that the agent calls
//   CUDA_DOUBLE_FAIL=FUNCTION:CODE   fails the agent's calls of that function
//   CUDA_DOUBLE_NO_THREAD=1          starts no thread with a context, which the manual never
//   promises
#pragma once

#include <cuda.h>

enum CudaDoubleKernel { kKernelThatFaults, kKernelThatNeverEnds };

// Instead of cuLaunchKernel, in the current context.
CUresult CudaDoubleLaunch(enum CudaDoubleKernel kernel);

// ---- Between its own files ----

struct CUctx_st {
  int ordinal;
  int references;
  unsigned long long id;
  CUresult sticky;  // What a kernel's fault has left.
  int busy;         // A kernel runs for ever.
};

enum Need { kNeedsNothing, kNeedsInit, kNeedsContext };

CUresult Enter(const char* function, const void* caller, enum Need need);
void Leave(const CUresult* entered);
CUcontext Current(void);
int IsOrdinal(int ordinal);
void FreeMemoryOf(CUcontext context);

// Begins every function: returns the error of a call in the wrong state, or holds the driver's
// lock.
#define ENTER(need)                                        \
  const CUresult entered __attribute__((cleanup(Leave))) = \
      Enter(__func__, __builtin_return_address(0), need);  \
  if (entered != CUDA_SUCCESS) return entered
