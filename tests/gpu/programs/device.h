// What the GPU job does with its GPU. It loads one of two libraries for that: device_cuda.cu, which
// uses the static CUDA runtime and real kernels as applications do, or device_double.c.
// A function that fails says why and ends the process.
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum Memory { kHostMemory, kDeviceMemory, kManagedMemory, kPinnedMemory, kPoolMemory };

struct GpuIdentity {
  unsigned char uuid[16];
  char pci[32];
};

struct Device {
  void (*start)(void);  // Initialises the driver, and makes no context.
  int (*count)(void);
  void (*identify)(int ordinal, struct GpuIdentity* identity);
  void (*choose)(int ordinal);
  void* (*allocate)(enum Memory memory, size_t bytes);  // Of CUDA's kinds.
  void (*release)(enum Memory memory, void* buffer);
  void (*pin)(void* buffer, size_t bytes);
  // One range of addresses: `*half` bytes on the first GPU, then as many on the second.
  void* (*map_two)(int first, int second, size_t* half);
  void (*fill)(void* buffer, int value, size_t bytes);
  void (*fetch)(void* host, const void* buffer, size_t bytes);
  int (*fault)(void);  // Returns the error of a kernel's illegal access.
  void (*spin)(void);  // Waits for a kernel that never ends.
};

extern const struct Device gpu_device;

// In device_mapping.c, for both: the runtime has no calls for it.
void* MapTwo(int first, int second, size_t* half);
void CheckDriver(int result, const char* call);
#define DRIVER(call) CheckDriver(call, #call)

#ifdef __cplusplus
}
#endif
