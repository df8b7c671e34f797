// Prints the UUID and PCI address of each GPU that CUDA shows, by ordinal. Fails if there is none.
#include <ctype.h>

#include "tests/gpu/programs/load_device.h"

int main(void) {
  const int count = TheDevice()->count();
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    struct GpuIdentity gpu;
    TheDevice()->identify(ordinal, &gpu);
    printf("GPU");
    for (int i = 0; i < 16; ++i) {
      printf(i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", gpu.uuid[i]);
    }
    for (char* c = gpu.pci; *c != '\0'; ++c) *c = (char)tolower(*c);
    printf(" %s\n", gpu.pci);
  }
  return count > 0 ? 0 : 1;
}
