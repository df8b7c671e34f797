#include "agent/layers/cuda/driver.h"

#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "agent/layers/cuda/memory.h"
#include "agent/runtime/allocate.h"
#include "agent/runtime/recording.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::cuda {
namespace {

struct Driver {
  decltype(::cuCtxGetCurrent)* get_context;
  decltype(::cuCtxGetDevice)* get_context_device;
  decltype(::cuDeviceGetCount)* get_count;
  decltype(::cuDeviceGet)* get_device;
  decltype(::cuDevicePrimaryCtxGetState)* get_primary_state;
  decltype(::cuDeviceGetUuid)* get_uuid;
  decltype(::cuDeviceGetPCIBusId)* get_pci;
  decltype(::cuDeviceGetName)* get_name;
  decltype(::cuPointerGetAttributes)* get_attributes;
};

std::atomic<const Driver*> attached{nullptr};

bool TryFindFunctions(void* library, Driver& driver) {
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  // The second form of cuDeviceGetUuid names a MIG instance, which NVML does not list as a GPU.
  return find(driver.get_context, "cuCtxGetCurrent") &&
         find(driver.get_context_device, "cuCtxGetDevice") &&
         find(driver.get_count, "cuDeviceGetCount") && find(driver.get_device, "cuDeviceGet") &&
         find(driver.get_primary_state, "cuDevicePrimaryCtxGetState") &&
         (find(driver.get_uuid, "cuDeviceGetUuid") ||
          find(driver.get_uuid, "cuDeviceGetUuid_v2")) &&
         find(driver.get_pci, "cuDeviceGetPCIBusId") && find(driver.get_name, "cuDeviceGetName") &&
         find(driver.get_attributes, "cuPointerGetAttributes");
}

// It takes no lock of its own, since the loader's may be held by a thread that calls MPI.
[[gnu::cold]] const Driver* Attach() {
  const ScopedQuiet quiet;
  // The handle is kept, so that the functions stay where they are.
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  Driver found{};
  const Driver* driver =
      library != nullptr && TryFindFunctions(library, found) ? TryNew<Driver>(found) : nullptr;
  if (driver == nullptr) {
    driver_loaded = false;
    Log("not following CUDA: its driver has been unloaded, or lacks a function");
  } else {
    attached = driver;
  }
  return driver;
}

const Driver* TheDriver() {
  const Driver* driver = attached.load(std::memory_order_acquire);
  return driver != nullptr ? driver : Attach();
}

// At exit the driver may shut down before MPI does.
bool IsGone(CUresult result) {
  const bool gone = result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_STUB_LIBRARY;
  if (gone) driver_loaded = false;
  return gone;
}

struct Question {
  CUpointer_attribute attribute;
  void* answer;
};

template <size_t kCount>
CUresult AskAbout(uintptr_t address, const Question (&questions)[kCount]) {
  const Driver* driver = TheDriver();
  if (driver == nullptr) return CUDA_ERROR_NOT_INITIALIZED;
  CUpointer_attribute attributes[kCount];
  void* answers[kCount];
  std::ranges::transform(questions, attributes, &Question::attribute);
  std::ranges::transform(questions, answers, &Question::answer);
  return driver->get_attributes(kCount, attributes, answers, address);
}

// A reserved range may have the memory of several GPUs mapped into it, and one mapping may hold
// several small allocations. Where either is unknown, only the address itself is vouched for.
void FindExtent(uintptr_t address, Allocation& allocation) {
  allocation.start = address;
  allocation.size = 1;
#if CUDA_VERSION >= 11080
  CUdeviceptr range = 0;
  CUdeviceptr mapping = 0;
  size_t range_size = 0;
  size_t mapping_size = 0;
  if (AskAbout(address, {{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, &range},
                         {CU_POINTER_ATTRIBUTE_RANGE_SIZE, &range_size},
                         {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, &mapping},
                         {CU_POINTER_ATTRIBUTE_MAPPING_SIZE, &mapping_size}}) == CUDA_SUCCESS &&
      address - range < range_size && address - mapping < mapping_size) {
    allocation.start = std::max(range, mapping);
    allocation.size = std::min(range + range_size, mapping + mapping_size) - allocation.start;
  }
#endif
}

}  // namespace

Context CurrentContext() {
  const Driver* driver = TheDriver();
  if (driver == nullptr) return Context::kNoDriver;
  CUcontext context = nullptr;
  const CUresult result = driver->get_context(&context);
  if (IsGone(result) || result != CUDA_SUCCESS) return Context::kNoDriver;
  return context == nullptr ? Context::kNone : Context::kSome;
}

void ForEachGpuInUse(void (*visit)(int32_t ordinal)) {
  const Context context = CurrentContext();
  if (context == Context::kNoDriver) return;
  const Driver& driver = *TheDriver();
  CUdevice current = 0;
  const bool has_current =
      context == Context::kSome && driver.get_context_device(&current) == CUDA_SUCCESS;
  int count = 0;
  if (driver.get_count(&count) != CUDA_SUCCESS) return;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    unsigned flags = 0;
    int active = 0;
    if (driver.get_device(&device, ordinal) != CUDA_SUCCESS) continue;
    if ((has_current && device == current) ||
        (driver.get_primary_state(device, &flags, &active) == CUDA_SUCCESS && active != 0)) {
      visit(ordinal);
    }
  }
}

Identity Identify(uintptr_t address) {
  unsigned type = 0;
  unsigned long long id = 0;
  const CUresult result = AskAbout(
      address, {{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type}, {CU_POINTER_ATTRIBUTE_BUFFER_ID, &id}});
  if (result == CUDA_SUCCESS) return {.is_cuda = type != 0, .id = id};
  // The manual allows the last for memory that is not CUDA's.
  return {.failed = !IsGone(result) && result != CUDA_ERROR_NOT_INITIALIZED &&
                    result != CUDA_ERROR_INVALID_CONTEXT};
}

std::optional<Allocation> Describe(uintptr_t address) {
  unsigned type = 0;
  unsigned managed = 0;
  Allocation allocation;
  if (AskAbout(address, {{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type},
                         {CU_POINTER_ATTRIBUTE_IS_MANAGED, &managed},
                         {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, &allocation.ordinal}}) !=
          CUDA_SUCCESS ||
      type == 0) {
    return std::nullopt;
  }
  if (managed != 0) {
    allocation.memory = MemoryKind::kManaged;
  } else if (type == CU_MEMORYTYPE_HOST || allocation.ordinal < 0) {
    allocation.memory = MemoryKind::kPinnedHost;
  }
  FindExtent(address, allocation);
  return allocation;
}

bool TryDescribeGpu(int32_t ordinal, abi::GpuRow& row) {
  const Driver& driver = *TheDriver();
  CUdevice device = 0;
  CUuuid uuid{};
  if (driver.get_device(&device, ordinal) != CUDA_SUCCESS ||
      driver.get_uuid(&uuid, device) != CUDA_SUCCESS) {
    return false;
  }
  memcpy(row.uuid, uuid.bytes, sizeof row.uuid);
  // The UUID alone identifies it.
  if (driver.get_pci(row.pci, sizeof row.pci, device) != CUDA_SUCCESS) row.pci[0] = '\0';
  if (driver.get_name(row.name, sizeof row.name, device) != CUDA_SUCCESS) row.name[0] = '\0';
  row.ordinal = ordinal;
  return true;
}

}  // namespace uctrace::agent::cuda
