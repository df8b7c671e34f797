// The driver's double: its one address space, which all GPUs and kinds of memory share.
#pragma once

#include "tests/gpu/doubles/cuda_double.h"

enum { kGranule = 2 << 20 };

enum Kind {
  kFree,
  kDevice,
  kPooled,
  kImported,
  kManaged,
  kPinned,
  kRegistered,
  kReserved,
  kMapped
};

struct Block {
  enum Kind kind;
  CUdeviceptr start;
  size_t size;
  int ordinal;
  CUcontext context;  // Null for pools and mappings.
  unsigned long long id;
  int file;     // Behind device memory; else -1.
  char* bytes;  // Where copies find it.
};

// At `start`, or if that is 0 at the lowest free address, so that addresses soon come back. Takes
// the memory of `file` if that is not -1. Null if there is no room.
struct Block* AddBlock(enum Kind kind, CUdeviceptr start, size_t size, int ordinal, int file);

// The one that holds the address. It looks at reservations only if `reserved`, and then at no
// other.
struct Block* FindBlock(CUdeviceptr address, int reserved);

// Fails unless a block of one of these kinds (a bit for each) starts there.
CUresult RemoveBlock(CUdeviceptr start, unsigned kinds);

int NewDeviceMemory(size_t size);
