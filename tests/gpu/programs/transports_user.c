// Uses transports_double.c as UCP uses the real ones.
#include <uct/api/uct.h>

#include "tests/gpu/programs/load_device.h"

static uct_ep_h Open(const char* transport, const char* device) {
  const uct_iface_params_t params = {.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                     .mode.device = {transport, device}};
  uct_iface_h iface;
  uct_iface_open((uct_md_h)&params, NULL, &params, NULL, &iface);
  const uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface};
  uct_ep_h ep;
  iface->ops.ep_create(&ep_params, &ep);
  return ep;
}

int main(void) {
  char host[64];
  TheDevice()->choose(TheDevice()->count() - 1);
  char* device = TheDevice()->allocate(kDeviceMemory, 4096);
  uct_ep_h gdr_copy = Open("gdr_copy", "cuda");
  uct_ep_put_short(gdr_copy, host, 8, (uintptr_t)device, 0);
  uct_ep_get_short(gdr_copy, host, 16, (uintptr_t)device + 100, 0);

  uct_ep_h adapter = Open("rc_double", "adapter:1");
  uct_ep_put_zcopy(adapter, &(uct_iov_t){device, 4096, .count = 1}, 1, 0x1000, 0, NULL);
  // A peer's address, which happens to be that of device memory here.
  uct_ep_get_zcopy(adapter, &(uct_iov_t){host, 64, .count = 1}, 1, (uintptr_t)device, 0, NULL);
  return 0;
}
