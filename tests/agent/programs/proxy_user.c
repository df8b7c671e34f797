// Cancels so many rendezvous, and then completes one and a put from a list. For those two, it
// prints whether the transport got the program's own completion.
#include <stdio.h>
#include <stdlib.h>
#include <uct/api/uct.h>

extern uct_completion_t* last_given;
ucs_status_t uct_ep_put_sgl_zcopy(uct_ep_h ep, void* const* buffers, const size_t* lengths,
                                  const void* memory_handles, const uint64_t* addresses,
                                  const uct_rkey_t* keys, const size_t* repeats,
                                  const size_t* strides, size_t count,
                                  uct_completion_t* completion);

static int completed;
static uct_completion_t own;

static void OnComplete(uct_completion_t* completion) { completed += completion == &own; }

static void Finish(uct_iface_h iface) {
  puts(last_given == &own ? "own" : "proxy");
  uct_iface_progress(iface);
  ++own.count;
}

int main(int argc, char** argv) {
  const uct_iface_params_t params = {.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                     .mode.device = {"rc_double", "adapter:1"}};
  uct_iface_h iface;
  uct_iface_open((uct_md_h)&params, NULL, &params, NULL, &iface);
  const uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface};
  uct_ep_h ep;
  iface->ops.ep_create(&ep_params, &ep);
  own = (uct_completion_t){OnComplete, 1, UCS_OK};

  const uct_iov_t iov = {.length = 10, .count = 1};
  const long cancelled = strtol(argv[1], NULL, 10);
  for (long tag = 0; tag < cancelled; ++tag) {
    uct_ep_tag_rndv_cancel(ep, uct_ep_tag_rndv_zcopy(ep, tag, NULL, 0, &iov, 1, 0, &own));
  }
  uct_ep_tag_rndv_zcopy(ep, cancelled, NULL, 0, &iov, 1, 0, &own);
  Finish(iface);

  char data[20];
  uct_ep_put_sgl_zcopy(ep, (void*[]){data, data}, (size_t[]){10, 20}, NULL,
                       (uint64_t[]){0x1000, 0x2000}, (uct_rkey_t[]){5, 6}, NULL, NULL, 2, &own);
  Finish(iface);
  return completed == 2 ? 0 : 1;
}
