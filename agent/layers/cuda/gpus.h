// The table of the GPUs that the process has used.
#pragma once

#include <cstdint>

namespace uctrace::agent::cuda {

// Returns the GPU's row, which it adds the first time; 0 if it cannot.
uint8_t RecordGpu(int32_t ordinal);

}  // namespace uctrace::agent::cuda
