// The GPUs that the doubles of the driver and of NVML make up, in NVML's order. For C and C++.
#pragma once

struct MadeUpGpu {
  const char* uuid;  // As NVML prints it.
  const char* pci;   // As in sysfs. No real machine has a device there.
  const char* name;
  unsigned domain;  // The parts of `pci`. Device and function are 0.
  unsigned bus;
  unsigned long long memory;
};

enum { kMadeUpGpuCount = 4 };

static const struct MadeUpGpu kMadeUpGpus[kMadeUpGpuCount] = {
    {"GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf", "00d0:1a:00.0", "Made-up GPU 16GB", 0xd0, 0x1a,
     16ULL << 30},
    {"GPU-b0b1b2b3-b4b5-b6b7-b8b9-babbbcbdbebf", "00d0:3b:00.0", "Made-up GPU 16GB", 0xd0, 0x3b,
     16ULL << 30},
    {"GPU-c0c1c2c3-c4c5-c6c7-c8c9-cacbcccdcecf", "00d0:8c:00.0", "Made-up GPU 16GB", 0xd0, 0x8c,
     16ULL << 30},
    {"GPU-d0d1d2d3-d4d5-d6d7-d8d9-dadbdcdddedf", "00d0:ad:00.0", "Made-up GPU 16GB", 0xd0, 0xad,
     16ULL << 30},
};
