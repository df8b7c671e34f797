// All that the agent asks the CUDA driver. It never loads or initialises it, makes or switches no
// context, and sets nothing. Any thread may call these, once IsDriverLoaded.
#pragma once

#include <cstdint>
#include <optional>

#include "recorder/abi_gpu.h"

namespace uctrace::agent::cuda {

enum class Context : uint8_t {
  kNoDriver,  // It is not initialised, or no longer. Nothing else is to be asked.
  kNone,
  kSome,
};

// The calling thread's. The driver only reads a thread-local variable for it.
Context CurrentContext();

// Those of the thread's context and of all active primary contexts.
void ForEachGpuInUse(void (*visit)(int32_t ordinal));

struct Identity {
  bool failed = false;
  bool is_cuda = false;
  uint64_t id = 0;  // Of the allocation, for the process's lifetime; 0 if it has none.
};

Identity Identify(uintptr_t address);

struct Allocation {
  MemoryKind memory = MemoryKind::kDevice;
  int32_t ordinal = -1;  // Negative for host memory that belongs to no GPU.
  uintptr_t start = 0;   // All of this range is alike, and lives as long as any of it does.
  uintptr_t size = 0;
};

// For an address that is CUDA's.
std::optional<Allocation> Describe(uintptr_t address);

bool TryDescribeGpu(int32_t ordinal, abi::GpuRow& row);

}  // namespace uctrace::agent::cuda
