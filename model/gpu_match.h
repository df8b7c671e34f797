// Ties the GPUs that a process used to those that its host has.
#pragma once

#include <algorithm>
#include <span>

#include "model/gpu_facts.h"
#include "model/process.h"

namespace uctrace::model {

// Without the blank element.
inline std::span<const Gpu> UsedGpus(const Process& process) {
  return std::span(process.gpus).subspan(1);
}

// A MIG instance has a UUID of its own, and the address of the GPU that it is a part of.
inline bool IsSameGpu(const Gpu& used, const GpuState& state) {
  return (!used.uuid.empty() && used.uuid == state.uuid) ||
         (!used.pci.empty() && used.pci == state.pci);
}

// Without what a survey measures.
inline GpuState IdentityOf(const GpuState& gpu) {
  return {.uuid = gpu.uuid, .pci = gpu.pci, .name = gpu.name, .index = gpu.index, .lost = gpu.lost};
}

// Null if the dump says nothing of it.
inline const GpuState* FindState(const Hardware& hardware, const Gpu& used) {
  const auto found = std::ranges::find_if(
      hardware.gpus, [&](const GpuState& state) { return IsSameGpu(used, state); });
  return found == hardware.gpus.end() ? nullptr : &*found;
}

}  // namespace uctrace::model
