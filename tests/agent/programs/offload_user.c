#include <uct/api/uct.h>

static int completed;

static size_t Pack(void* packet, void* argument) { return 20; }

static void OnComplete(uct_completion_t* completion) { ++completed; }

int main(void) {
  const uct_iface_params_t params = {.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                     .mode.device = {"rc_double", "adapter:1"}};
  uct_iface_h iface;
  uct_iface_open((uct_md_h)&params, NULL, &params, NULL, &iface);
  const uct_ep_params_t ep_params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface};
  uct_ep_h ep;
  iface->ops.ep_create(&ep_params, &ep);
  const uct_iov_t iov[] = {{.length = 10, .count = 1}, {.length = 20, .count = 1}};
  uct_completion_t shared = {OnComplete, 2, UCS_OK};
  while (uct_ep_tag_eager_short(ep, 1, "", 10) == UCS_ERR_NO_RESOURCE) continue;
  uct_ep_tag_eager_bcopy(ep, 2, 0, Pack, NULL, 0);
  uct_ep_tag_eager_zcopy(ep, 3, 0, iov, 2, 0, &shared);
  uct_ep_tag_rndv_zcopy(ep, 4, NULL, 0, iov, 1, 0, &shared);
  uct_ep_tag_rndv_request(ep, 5, "", 50, 0);
  uct_iface_tag_recv_zcopy(iface, 6, ~0UL, iov, 2, NULL);
  uct_iface_progress(iface);
  return completed == 1 && shared.status == UCS_ERR_CANCELED ? 0 : 1;
}
