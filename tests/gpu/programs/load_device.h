// Loads the library that GPU_JOB_DEVICE names, late and locally, as Python would.
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/programs/device.h"

static inline const struct Device* TheDevice(void) {
  static const struct Device* device;
  if (device != NULL) return device;
  void* library = dlopen(getenv("GPU_JOB_DEVICE"), RTLD_NOW | RTLD_LOCAL);
  if (library != NULL) device = dlsym(library, "gpu_device");
  if (device == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
  }
  return device;
}
