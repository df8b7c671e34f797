#include "daemon/gpu/library.h"

#include <dlfcn.h>

namespace uctrace::daemon {
namespace {

template <typename Function>
void Find(void* library, NvmlFunction<Function>& function) {
  void* address = dlsym(library, function.name);
  if (address == nullptr && function.older_name != nullptr) {
    address = dlsym(library, function.older_name);
    function.name = function.older_name;
  }
  function.address = reinterpret_cast<Function*>(address);
}

}  // namespace

Result<Nvml> Nvml::Load() {
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return Error{dlerror()};
  Nvml nvml;
  const auto find = [&](auto&... functions) { (Find(library, functions), ...); };
  find(nvml.init, nvml.count, nvml.handle, nvml.uuid, nvml.name, nvml.pci, nvml.ecc, nvml.memory,
       nvml.utilisation, nvml.processes, nvml.throttling, nvml.create_set, nvml.register_events,
       nvml.wait);
  nvml.error_string = reinterpret_cast<decltype(error_string)>(dlsym(library, "nvmlErrorString"));
  return nvml;
}

std::string Nvml::FailureText(const char* function, nvmlReturn_t status) const {
  const char* text = error_string != nullptr ? error_string(status) : nullptr;
  return std::string(function) + ": " + (text != nullptr ? text : std::to_string(status));
}

}  // namespace uctrace::daemon
