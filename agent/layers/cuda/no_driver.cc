// Stands in for driver.cc in a build without cuda.h.
#include <pthread.h>

#include "agent/layers/cuda/driver.h"
#include "agent/runtime/recording.h"
#include "model/gpu_facts.h"

namespace uctrace::agent::cuda {

Context CurrentContext() { return Context::kNoDriver; }

void ForEachGpuInUse(void (* /*visit*/)(int32_t ordinal)) {}

// It is asked only once a CUDA transport has moved data.
Identity Identify(uintptr_t /*address*/) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    SetFact(fact::kNoCudaWarning,
            "GPU memory was recorded as host memory: uctrace was built without CUDA's headers");
  });
  return {};
}

std::optional<Allocation> Describe(uintptr_t /*address*/) { return std::nullopt; }

bool TryDescribeGpu(int32_t /*ordinal*/, abi::GpuRow& /*row*/) { return false; }

}  // namespace uctrace::agent::cuda
