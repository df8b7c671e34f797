// The functions of libnvidia-ml.so.1, which comes with the driver and so is loaded at run time.
#pragma once

#include <nvml.h>

#include <string>

#include "model/result.h"

namespace uctrace::daemon {

// One that an old driver lacks fails with NVML_ERROR_FUNCTION_NOT_FOUND.
template <typename Function>
struct NvmlFunction {
  const char* name;
  const char* older_name = nullptr;  // With the same arguments.
  Function* address = nullptr;

  template <typename... Arguments>
  nvmlReturn_t operator()(Arguments... arguments) const {
    return address != nullptr ? address(arguments...) : NVML_ERROR_FUNCTION_NOT_FOUND;
  }
};

struct Nvml {
  static Result<Nvml> Load();

  // "nvmlInit_v2: Driver Not Loaded".
  std::string FailureText(const char* function, nvmlReturn_t status) const;

#define UCTRACE_NVML(member, function, ...) \
  NvmlFunction<decltype(function)> member { #function, __VA_ARGS__ }
  UCTRACE_NVML(init, nvmlInit_v2);
  UCTRACE_NVML(count, nvmlDeviceGetCount_v2);
  UCTRACE_NVML(handle, nvmlDeviceGetHandleByIndex_v2);
  UCTRACE_NVML(uuid, nvmlDeviceGetUUID);
  UCTRACE_NVML(name, nvmlDeviceGetName);
  UCTRACE_NVML(pci, nvmlDeviceGetPciInfo_v3);
  UCTRACE_NVML(ecc, nvmlDeviceGetTotalEccErrors);
  UCTRACE_NVML(memory, nvmlDeviceGetMemoryInfo);
  UCTRACE_NVML(utilisation, nvmlDeviceGetUtilizationRates);
  UCTRACE_NVML(processes, nvmlDeviceGetComputeRunningProcesses_v3,
               "nvmlDeviceGetComputeRunningProcesses_v2");
  UCTRACE_NVML(create_set, nvmlEventSetCreate);
  UCTRACE_NVML(register_events, nvmlDeviceRegisterEvents);
  UCTRACE_NVML(wait, nvmlEventSetWait_v2);
#undef UCTRACE_NVML
  // Old headers lack the first name, and new ones deprecate the second.
  NvmlFunction<nvmlReturn_t(nvmlDevice_t, unsigned long long*)> throttling{
      "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"};
  decltype(nvmlErrorString)* error_string = nullptr;
};

}  // namespace uctrace::daemon
