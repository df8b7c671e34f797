// What the findings about GPUs share.
#pragma once

#include <string>

#include "model/gpu_match.h"

namespace uctrace::analysis {

// "GPU 1 (0000:3b:00.0)" with the index that nvidia-smi shows, or "GPU 0000:3b:00.0" without one.
std::string GpuName(const model::GpuState& gpu);
std::string GpuName(const model::Process& process, const model::Gpu& used);

// Whether the CUDA driver showed it to the process.
bool CouldUse(const model::Process& process, const model::GpuState& gpu);

}  // namespace uctrace::analysis
