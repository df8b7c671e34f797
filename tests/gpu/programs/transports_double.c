// Stands in for libuct with the transports that need hardware or a kernel module: gdr_copy, and an
// adapter that reads GPU memory. They accept their operations and move nothing.
#include <stdlib.h>
#include <uct/api/uct.h>

static ucs_status_t Query(uct_iface_h iface, uct_iface_attr_t* attributes) { return UCS_OK; }

static ucs_status_t Create(const uct_ep_params_t* params, uct_ep_h* created) {
  *created = calloc(1, sizeof **created);
  (*created)->iface = params->iface;
  return UCS_OK;
}

static ucs_status_t PutShort(uct_ep_h ep, const void* buffer, unsigned length, uint64_t address,
                             uct_rkey_t key) {
  return UCS_OK;
}

static ucs_status_t GetShort(uct_ep_h ep, void* buffer, unsigned length, uint64_t address,
                             uct_rkey_t key) {
  return UCS_OK;
}

static ucs_status_t Zcopy(uct_ep_h ep, const uct_iov_t* iov, size_t count, uint64_t address,
                          uct_rkey_t key, uct_completion_t* completion) {
  return UCS_OK;
}

// The agent takes it as the sign of a recent UCT.
void uct_iface_estimate_perf(void) {}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* opened) {
  *opened = calloc(1, sizeof **opened);
  (*opened)->ops = (uct_iface_ops_t){.iface_query = Query,
                                     .ep_create = Create,
                                     .ep_put_short = PutShort,
                                     .ep_get_short = GetShort,
                                     .ep_put_zcopy = Zcopy,
                                     .ep_get_zcopy = Zcopy};
  return UCS_OK;
}
