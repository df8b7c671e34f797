// The host's NUMA nodes, and where a process's adapters and GPUs lie among them.
#pragma once

#include "model/process.h"

namespace uctrace::daemon {

// A process that ended well gets no error counters.
model::Hardware HardwareOf(const model::Process& process, std::vector<model::GpuState> gpus);

}  // namespace uctrace::daemon
