// The NVML helper's dealings with the driver. A build without nvml.h has no_driver.cc for them.
#pragma once

#include <cstdint>

#include "model/result.h"

namespace uctrace::daemon {

// Loads NVML, and counts the GPUs. It may hang.
Result<uint32_t> CountGpus();

// Each begins with a survey. See NvmlDevice for `discreet`.
void WatchGpus(uint32_t count, bool discreet);

// It does nothing before WatchGpus, and never waits for a GPU.
void RequestSurveys();

}  // namespace uctrace::daemon
