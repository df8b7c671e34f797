// device.h on a real GPU.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/gpu/programs/device.h"

namespace {

void CheckRuntime(cudaError_t result, const char* call) {
  if (result == cudaSuccess) return;
  fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
  exit(1);
}
#define RUNTIME(call) CheckRuntime(call, #call)

__global__ void FillKernel(unsigned char* buffer, unsigned char value, size_t bytes) {
  const size_t stride = size_t{gridDim.x} * blockDim.x;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes; i += stride) buffer[i] = value;
}

__global__ void SpinKernel(const volatile unsigned char* flag) {
  while (*flag == 0) continue;
}

void Start() { DRIVER(cuInit(0)); }

int Count() {
  int count = 0;
  RUNTIME(cudaGetDeviceCount(&count));
  return count;
}

void Identify(int ordinal, GpuIdentity* identity) {
  cudaDeviceProp properties;
  RUNTIME(cudaGetDeviceProperties(&properties, ordinal));
  memcpy(identity->uuid, properties.uuid.bytes, sizeof identity->uuid);
  RUNTIME(cudaDeviceGetPCIBusId(identity->pci, sizeof identity->pci, ordinal));
}

void Choose(int ordinal) {
  RUNTIME(cudaSetDevice(ordinal));
  RUNTIME(cudaFree(nullptr));  // Before CUDA 12, only this makes the context.
}

void* Allocate(Memory memory, size_t bytes) {
  void* buffer = nullptr;
  if (memory == kDeviceMemory) RUNTIME(cudaMalloc(&buffer, bytes));
  if (memory == kManagedMemory) RUNTIME(cudaMallocManaged(&buffer, bytes));
  if (memory == kPoolMemory) RUNTIME(cudaMallocAsync(&buffer, bytes, nullptr));
  if (memory == kPinnedMemory) RUNTIME(cudaMallocHost(&buffer, bytes));
  RUNTIME(cudaDeviceSynchronize());
  return buffer;
}

void Release(Memory memory, void* buffer) {
  RUNTIME(memory == kPinnedMemory ? cudaFreeHost(buffer) : cudaFree(buffer));
}

void Pin(void* buffer, size_t bytes) {
  RUNTIME(cudaHostRegister(buffer, bytes, cudaHostRegisterDefault));
}

void Fill(void* buffer, int value, size_t bytes) {
  FillKernel<<<32, 256>>>(static_cast<unsigned char*>(buffer), value, bytes);
  RUNTIME(cudaGetLastError());
  RUNTIME(cudaDeviceSynchronize());
}

void Fetch(void* host, const void* buffer, size_t bytes) {
  RUNTIME(cudaMemcpy(host, buffer, bytes, cudaMemcpyDefault));
}

int Fault() {
  FillKernel<<<1, 1>>>(nullptr, 1, 1);
  RUNTIME(cudaGetLastError());
  return cudaDeviceSynchronize();
}

void Spin() {
  void* flag = Allocate(kDeviceMemory, 1);
  Fill(flag, 0, 1);
  SpinKernel<<<1, 1>>>(static_cast<unsigned char*>(flag));
  RUNTIME(cudaDeviceSynchronize());
}

}  // namespace

const Device gpu_device = {Start, Count,  Identify, Choose, Allocate, Release,
                           Pin,   MapTwo, Fill,     Fetch,  Fault,    Spin};
