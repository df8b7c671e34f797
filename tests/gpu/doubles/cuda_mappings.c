// The driver's double: virtual memory management, and pools. Neither can be shared with another
// process.
#include <stdlib.h>
#include <unistd.h>

#include "tests/gpu/doubles/cuda_blocks.h"

struct Physical {
  int ordinal;
  int file;
};

static CUmemGenericAllocationHandle NewHandle(int ordinal, int file) {
  struct Physical* physical = malloc(sizeof *physical);
  *physical = (struct Physical){ordinal, file};
  return (CUmemGenericAllocationHandle)physical;
}

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags option) {
  ENTER(kNeedsInit);
  *size = kGranule;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  ENTER(kNeedsInit);
  if (properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE) return CUDA_ERROR_NOT_SUPPORTED;
  if (size % kGranule != 0) return CUDA_ERROR_INVALID_VALUE;
  if (!IsOrdinal(properties->location.id)) return CUDA_ERROR_INVALID_DEVICE;
  *handle = NewHandle(properties->location.id, NewDeviceMemory(size));
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  ENTER(kNeedsInit);
  const struct Block* block = FindBlock((CUdeviceptr)address, 0);
  if (block == NULL || block->kind != kMapped) return CUDA_ERROR_INVALID_VALUE;
  *handle = NewHandle(block->ordinal, dup(block->file));
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  ENTER(kNeedsInit);
  *properties = (CUmemAllocationProp){
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ((struct Physical*)handle)->ordinal}};
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER(kNeedsInit);
  close(((struct Physical*)handle)->file);
  free((void*)handle);
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  ENTER(kNeedsInit);
  const struct Block* block = AddBlock(kReserved, 0, size, CU_DEVICE_INVALID, -1);
  if (block == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = block->start;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  ENTER(kNeedsInit);
  return RemoveBlock(address, 1U << kReserved);
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  ENTER(kNeedsInit);
  if (offset != 0 || FindBlock(address, 1) == NULL || FindBlock(address, 0) != NULL) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const struct Physical* physical = (struct Physical*)handle;
  return AddBlock(kMapped, address, size, physical->ordinal, dup(physical->file))
             ? CUDA_SUCCESS
             : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  ENTER(kNeedsInit);
  return RemoveBlock(address, 1U << kMapped);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access,
                        size_t count) {
  ENTER(kNeedsInit);
  return FindBlock(address, 0) == NULL ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  ENTER(kNeedsInit);
  *flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  ENTER(kNeedsInit);
  *flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return CUDA_SUCCESS;
}

#define UNSUPPORTED(name, ...)       \
  CUresult name(__VA_ARGS__) {       \
    ENTER(kNeedsInit);               \
    return CUDA_ERROR_NOT_SUPPORTED; \
  }
UNSUPPORTED(cuMemExportToShareableHandle, void* shareable, CUmemGenericAllocationHandle handle,
            CUmemAllocationHandleType type, unsigned long long flags)
UNSUPPORTED(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle* handle, void* shareable,
            CUmemAllocationHandleType type)
UNSUPPORTED(cuMemPoolExportToShareableHandle, void* shareable, CUmemoryPool pool,
            CUmemAllocationHandleType type, unsigned long long flags)
UNSUPPORTED(cuMemPoolImportFromShareableHandle, CUmemoryPool* pool, void* shareable,
            CUmemAllocationHandleType type, unsigned long long flags)
UNSUPPORTED(cuMemPoolExportPointer, CUmemPoolPtrExportData* data, CUdeviceptr address)
UNSUPPORTED(cuMemPoolImportPointer, CUdeviceptr* address, CUmemoryPool pool,
            CUmemPoolPtrExportData* data)
UNSUPPORTED(cuMemPoolSetAccess, CUmemoryPool pool, const CUmemAccessDesc* access, size_t count)
UNSUPPORTED(cuMemPoolDestroy, CUmemoryPool pool)
