// Where a buffer lies: in which kind of memory, and on which GPU.
//
// The agent pays for CUDA in three steps. Until the driver is loaded, each layer tests one flag.
// UCX loads and initialises it in every job on a node with GPUs, so until the process has a context
// the agent only asks whether it has one. From then on it asks about each call's buffers.
#pragma once

#include <atomic>
#include <cstdint>

#include "model/vocabulary.h"
#include "recorder/ordering.h"

namespace uctrace::agent {
struct Thread;
}

namespace uctrace::agent::cuda {

struct Memory {
  MemoryKind memory = MemoryKind::kHost;
  uint8_t gpu = 0;  // A row of kGpus.

  bool is_cuda() const { return memory != MemoryKind::kHost; }

  // For abi::MpiFields and abi::UcxFields.
  template <typename Fields>
  static Memory Of(const Fields& fields) {
    return {fields.memory, fields.gpu};
  }
  template <typename Fields>
  void Mark(Fields& fields) const {
    fields.memory = memory;
    fields.gpu = gpu;
  }
};

// Of a call's two buffers, the one that its record names: a GPU's memory before the host's.
inline Memory Foremost(Memory first, Memory second) {
  const bool on_host = !first.is_cuda() || first.memory == MemoryKind::kPinnedHost;
  return on_host && second.is_cuda() && second.memory != first.memory ? second : first;
}

inline constinit std::atomic<bool> driver_loaded{false};

// Until it is true, every buffer is in host memory.
[[gnu::always_inline]] inline bool IsDriverLoaded() {
  return __builtin_expect(!recorder::Holds(driver_loaded, false), 0);
}

// Whether the process has had a context.
bool IsInUse();

// For a buffer that lives at least as long as the thread's current call. Until that returns, Locate
// answers for all of its allocation without the driver.
Memory Hold(Thread& thread, uintptr_t address);

Memory Locate(Thread& thread, uintptr_t address);

// These three do not call the driver: they may run inside it, or inside the loader.
void NoteModule(const char* path);
void NoteNewThread();  // The driver starts threads of its own for a context.
void NoteCudaTransportUsed();

// Records the GPUs on which the process has a context. For slow paths.
void LookForGpus();

}  // namespace uctrace::agent::cuda
