// The driver's double: allocations, copies, sharing between processes, and what pointers are.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/doubles/cuda_blocks.h"

enum { kMostBlocks = 512, kGranules = 1024 };

static struct Block blocks[kMostBlocks];
static struct Block* const blocks_end = blocks + kMostBlocks;
static unsigned long long blocks_made;

static size_t Rounded(size_t size) { return (size + kGranule - 1) / kGranule * kGranule; }

static CUdeviceptr FindRoom(size_t size) {
  static CUdeviceptr space;
  const size_t all = (size_t)kGranules * kGranule;
  if (space == 0) {
    space = Rounded((size_t)mmap(NULL, all + kGranule, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  }
  CUdeviceptr start = space;
  for (const struct Block* block = blocks; block < blocks_end; ++block) {
    const CUdeviceptr end = block->start + Rounded(block->size);
    if (block->kind == kFree || block->kind == kRegistered) continue;
    if (block->start < start + size && start < end) {
      start = end;
      block = blocks - 1;
    }
  }
  return size <= all && start - space <= all - size ? start : 0;
}

int NewDeviceMemory(size_t size) {
  const int file = memfd_create("device memory", MFD_CLOEXEC);
  return ftruncate(file, (off_t)size) == 0 ? file : -1;
}

struct Block* AddBlock(enum Kind kind, CUdeviceptr start, size_t size, int ordinal, int file) {
  struct Block* block = blocks;
  while (block < blocks_end && block->kind != kFree) ++block;
  if (start == 0) start = FindRoom(size);
  if (block == blocks_end || start == 0) return NULL;
  CUcontext context = kind == kPooled || kind == kMapped || kind == kReserved ? NULL : Current();
  *block = (struct Block){kind, start, size, ordinal, context, ++blocks_made, file, (char*)start};
  if (file >= 0) block->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (kind == kManaged || kind == kPinned) mprotect(block->bytes, size, PROT_READ | PROT_WRITE);
  return block;
}

struct Block* FindBlock(CUdeviceptr address, int reserved) {
  for (struct Block* block = blocks; block < blocks_end; ++block) {
    if (block->kind == kFree || (block->kind == kReserved) != reserved) continue;
    if (address - block->start < block->size) return block;
  }
  return NULL;
}

CUresult RemoveBlock(CUdeviceptr start, unsigned kinds) {
  struct Block* block = FindBlock(start, kinds == 1U << kReserved);
  if (block == NULL || block->start != start || (kinds & 1U << block->kind) == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (block->file >= 0) {
    munmap(block->bytes, block->size);
    close(block->file);
  } else if (block->kind != kRegistered) {
    mprotect(block->bytes, block->size, PROT_NONE);
  }
  block->kind = kFree;
  return CUDA_SUCCESS;
}

void FreeMemoryOf(CUcontext context) {
  for (struct Block* block = blocks; block < blocks_end; ++block) {
    if (block->kind != kFree && block->context == context) RemoveBlock(block->start, ~0U);
  }
}

static CUresult Allocate(enum Kind kind, CUdeviceptr* address, size_t size) {
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  const int file = kind == kDevice || kind == kPooled ? NewDeviceMemory(size) : -1;
  const struct Block* block = AddBlock(kind, 0, size, Current()->ordinal, file);
  if (block == NULL) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = block->start;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  ENTER(kNeedsContext);
  return Allocate(kDevice, address, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  ENTER(kNeedsContext);
  return Allocate(kPooled, address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  ENTER(kNeedsContext);
  return Allocate(kManaged, address, size);
}

CUresult cuMemAllocHost(void** address, size_t size) {
  ENTER(kNeedsContext);
  CUdeviceptr start = 0;
  const CUresult result = Allocate(kPinned, &start, size);
  *address = (void*)start;
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(kNeedsInit);
  return RemoveBlock(address, 1U << kDevice | 1U << kPooled | 1U << kManaged);
}

CUresult cuMemFreeHost(void* address) {
  ENTER(kNeedsInit);
  return RemoveBlock((CUdeviceptr)address, 1U << kPinned);
}

CUresult cuMemHostRegister(void* address, size_t size, unsigned flags) {
  ENTER(kNeedsContext);
  if (FindBlock((CUdeviceptr)address, 0)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  return AddBlock(kRegistered, (CUdeviceptr)address, size, Current()->ordinal, -1)
             ? CUDA_SUCCESS
             : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostUnregister(void* address) {
  ENTER(kNeedsInit);
  return RemoveBlock((CUdeviceptr)address, 1U << kRegistered) == CUDA_SUCCESS
             ? CUDA_SUCCESS
             : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  ENTER(kNeedsContext);
  const struct Block* block = FindBlock(address, 0);
  if (block == NULL) return CUDA_ERROR_NOT_FOUND;
  if (start != NULL) *start = block->start;
  if (size != NULL) *size = block->size;
  return CUDA_SUCCESS;
}

// Null if the range leaves its block of device memory.
static char* BytesAt(CUdeviceptr address, size_t size) {
  const struct Block* block = FindBlock(address, 0);
  if (block == NULL || block->file < 0) return (char*)address;
  const size_t offset = address - block->start;
  return size <= block->size - offset ? block->bytes + offset : NULL;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  ENTER(kNeedsContext);
  if (BytesAt(to, size) == NULL || BytesAt(from, size) == NULL) return CUDA_ERROR_INVALID_VALUE;
  memmove(BytesAt(to, size), BytesAt(from, size), size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return cuMemcpy(to, from, size);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return cuMemcpy(to, from, size);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return cuMemcpy(to, (CUdeviceptr)from, size);
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t size) {
  ENTER(kNeedsContext);
  if (FindBlock(address, 0) == NULL || BytesAt(address, size) == NULL) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  memset(BytesAt(address, size), value, size);
  return CUDA_SUCCESS;
}

struct Shared {
  pid_t pid;
  int file;
  size_t size;
  unsigned long long id;
};

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  ENTER(kNeedsContext);
  const struct Block* block = FindBlock(address, 0);
  if (block == NULL || block->kind != kDevice) return CUDA_ERROR_INVALID_VALUE;
  memset(handle, 0, sizeof *handle);
  memcpy(handle, &(struct Shared){getpid(), block->file, block->size, block->id},
         sizeof(struct Shared));
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  ENTER(kNeedsContext);
  struct Shared shared;
  memcpy(&shared, &handle, sizeof shared);
  if (shared.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", shared.pid, shared.file);
  const int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return CUDA_ERROR_INVALID_HANDLE;
  const struct Block* block = AddBlock(kImported, 0, shared.size, Current()->ordinal, file);
  if (block == NULL) return CUDA_ERROR_MAP_FAILED;
  *address = block->start;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  ENTER(kNeedsInit);
  return RemoveBlock(address, 1U << kImported);
}

// A block of kind kFree gives the defaults of an address that is not CUDA's.
static CUresult Answer(const struct Block* block, CUpointer_attribute attribute, void* answer) {
  const struct Block* range = block->kind == kMapped ? FindBlock(block->start, 1) : block;
  const int on_host = block->kind == kPinned || block->kind == kRegistered;
  const unsigned type = on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
#define ANSWER(name, Type, value)   \
  case CU_POINTER_ATTRIBUTE_##name: \
    *(Type*)answer = (value);       \
    return CUDA_SUCCESS
  switch (attribute) {  // NOLINTBEGIN(bugprone-macro-parentheses)
    ANSWER(CONTEXT, CUcontext, block->context);
    ANSWER(MEMORY_TYPE, unsigned, block->kind == kFree ? 0 : type);
    ANSWER(BUFFER_ID, unsigned long long, block->id);
    ANSWER(IS_MANAGED, unsigned, block->kind == kManaged);
    ANSWER(DEVICE_ORDINAL, int, block->ordinal);
    ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, int, block->kind == kDevice);
    ANSWER(RANGE_START_ADDR, CUdeviceptr, range->start);
    ANSWER(RANGE_SIZE, size_t, range->size);
    ANSWER(MAPPING_BASE_ADDR, CUdeviceptr, block->start);
    ANSWER(MAPPING_SIZE, size_t, Rounded(block->size));
    ANSWER(ALLOWED_HANDLE_TYPES, unsigned long long, 0);
    ANSWER(MEMPOOL_HANDLE, CUmemoryPool, block->kind == kPooled ? (CUmemoryPool)blocks : NULL);
    default:  // NOLINTEND(bugprone-macro-parentheses)
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER(kNeedsInit);
  const struct Block* block = FindBlock(address, 0);
  return block == NULL ? CUDA_ERROR_INVALID_VALUE : Answer(block, attribute, answer);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  ENTER(kNeedsInit);
  static const struct Block nothing = {.ordinal = CU_DEVICE_INVALID};
  const struct Block* block = FindBlock(address, 0);
  for (unsigned i = 0; i < count; ++i) {
    const CUresult result = Answer(block == NULL ? &nothing : block, attributes[i], answers[i]);
    if (result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  ENTER(kNeedsInit);
  return attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && FindBlock(address, 0) != NULL
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRangeGetAttribute(void* answer, size_t size, CUmem_range_attribute attribute,
                                CUdeviceptr address, size_t count) {
  ENTER(kNeedsInit);
  if (attribute != CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION) return CUDA_ERROR_INVALID_VALUE;
  *(int*)answer = CU_DEVICE_INVALID;
  return CUDA_SUCCESS;
}
