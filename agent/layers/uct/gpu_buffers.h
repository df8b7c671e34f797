// The CUDA memory of UCT operations: its place in their records, and its lifetime totals.
#pragma once

#include "agent/layers/cuda/memory.h"
#include "agent/layers/uct/interface.h"
#include "agent/record/thread.h"

namespace uctrace::agent::uct {

Reach ReachOf(const char* transport);

struct GpuTransfer {
  cuda::Memory memory;
  abi::TrafficRow* traffic = nullptr;  // If it is on CUDA memory, the row that counts it.
};

// `buffer` is its local one, and `address` the remote.
[[gnu::cold]] GpuTransfer LocateTransfer(Thread& thread, const Endpoint& endpoint, Op op,
                                         const void* buffer, uint64_t address);

}  // namespace uctrace::agent::uct
