#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/programs/device.h"

void CheckDriver(int result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* text = "unknown error";
  cuGetErrorString((CUresult)result, &text);
  fprintf(stderr, "%s: %s\n", call, text);
  exit(1);
}

void* MapTwo(int first, int second, size_t* half) {
  CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = first}};
  DRIVER(cuMemGetAllocationGranularity(half, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUdeviceptr start = 0;
  DRIVER(cuMemAddressReserve(&start, 2 * *half, 0, 0, 0));
  for (size_t i = 0; i < 2; ++i) {
    properties.location.id = i == 0 ? first : second;
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    DRIVER(cuMemCreate(&handle, *half, &properties, 0));
    DRIVER(cuMemMap(start + i * *half, *half, 0, handle, 0));
    DRIVER(cuMemSetAccess(start + i * *half, *half, &access, 1));
    DRIVER(cuMemRelease(handle));
  }
  return (void*)start;
}
