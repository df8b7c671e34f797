#include "daemon/gpu/driver.h"

#include <list>

#include "daemon/gpu/device.h"

namespace uctrace::daemon {
namespace {

Nvml nvml;
std::mutex mutex;
std::list<NvmlDevice> devices;

}  // namespace

Result<uint32_t> CountGpus() {
  const Result<Nvml> loaded = Nvml::Load();
  if (!loaded) return loaded.error();
  nvml = *loaded;
  if (const nvmlReturn_t status = nvml.init(); status != NVML_SUCCESS) {
    return Error{nvml.FailureText(nvml.init.name, status)};
  }
  unsigned count = 0;
  if (const nvmlReturn_t status = nvml.count(&count); status != NVML_SUCCESS) {
    return Error{nvml.FailureText(nvml.count.name, status)};
  }
  return std::min(count, kMostGpus);
}

void WatchGpus(uint32_t count, bool discreet) {
  const std::lock_guard lock(mutex);
  for (uint32_t index = 0; index < count; ++index) devices.emplace_back(nvml, index, discreet);
}

void RequestSurveys() {
  const std::lock_guard lock(mutex);
  for (NvmlDevice& device : devices) device.RequestSurvey();
}

}  // namespace uctrace::daemon
