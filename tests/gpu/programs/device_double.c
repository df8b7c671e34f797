// device.h on the driver's double, on which neither the runtime nor a kernel can run.
#include "tests/gpu/doubles/cuda_double.h"
#include "tests/gpu/programs/device.h"

static void Start(void) { DRIVER(cuInit(0)); }

static int Count(void) {
  int count = 0;
  Start();
  DRIVER(cuDeviceGetCount(&count));
  return count;
}

static void Identify(int ordinal, struct GpuIdentity* identity) {
  DRIVER(cuDeviceGetUuid((CUuuid*)identity->uuid, ordinal));
  DRIVER(cuDeviceGetPCIBusId(identity->pci, sizeof identity->pci, ordinal));
}

static void Choose(int ordinal) {
  CUcontext context = NULL;
  DRIVER(cuDevicePrimaryCtxRetain(&context, ordinal));
  DRIVER(cuCtxSetCurrent(context));
}

static void* Allocate(enum Memory memory, size_t bytes) {
  CUdeviceptr buffer = 0;
  void* pinned = NULL;
  if (memory == kDeviceMemory) DRIVER(cuMemAlloc(&buffer, bytes));
  if (memory == kManagedMemory) DRIVER(cuMemAllocManaged(&buffer, bytes, CU_MEM_ATTACH_GLOBAL));
  if (memory == kPoolMemory) DRIVER(cuMemAllocAsync(&buffer, bytes, NULL));
  if (memory == kPinnedMemory) DRIVER(cuMemAllocHost(&pinned, bytes));
  return memory == kPinnedMemory ? pinned : (void*)buffer;
}

static void Release(enum Memory memory, void* buffer) {
  DRIVER(memory == kPinnedMemory ? cuMemFreeHost(buffer) : cuMemFree((CUdeviceptr)buffer));
}

static void Pin(void* buffer, size_t bytes) { DRIVER(cuMemHostRegister(buffer, bytes, 0)); }

static void Fill(void* buffer, int value, size_t bytes) {
  DRIVER(cuMemsetD8((CUdeviceptr)buffer, (unsigned char)value, bytes));
}

static void Fetch(void* host, const void* buffer, size_t bytes) {
  DRIVER(cuMemcpy((CUdeviceptr)host, (CUdeviceptr)buffer, bytes));
}

static int Fault(void) {
  DRIVER(CudaDoubleLaunch(kKernelThatFaults));
  return cuCtxSynchronize();
}

static void Spin(void) {
  DRIVER(CudaDoubleLaunch(kKernelThatNeverEnds));
  DRIVER(cuCtxSynchronize());
}

const struct Device gpu_device = {Start, Count,  Identify, Choose, Allocate, Release,
                                  Pin,   MapTwo, Fill,     Fetch,  Fault,    Spin};
