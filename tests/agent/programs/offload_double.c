// Stands in for libuct and an adapter that matches tags, as the mlx5 transports do. Its zero-copy
// operations complete at the next progress, the rendezvous with an error.
#include <uct/api/uct.h>

static uct_completion_t* pending[2];

static ucs_status_t Query(uct_iface_h iface, uct_iface_attr_t* attributes) { return UCS_OK; }

static ucs_status_t Create(const uct_ep_params_t* params, uct_ep_h* created) {
  static uct_ep_t ep;
  ep.iface = params->iface;
  *created = &ep;
  return UCS_OK;
}

static ucs_status_t Short(uct_ep_h ep, uct_tag_t tag, const void* data, size_t length) {
  static int attempts;
  return ++attempts < 3 ? UCS_ERR_NO_RESOURCE : UCS_OK;
}

static ssize_t Bcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate, uct_pack_callback_t pack,
                     void* argument, unsigned flags) {
  return (ssize_t)pack(NULL, argument);
}

static ucs_status_t Zcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate, const uct_iov_t* iov,
                          size_t count, unsigned flags, uct_completion_t* completion) {
  pending[0] = completion;
  return UCS_INPROGRESS;
}

static void* Rendezvous(uct_ep_h ep, uct_tag_t tag, const void* header, unsigned header_length,
                        const uct_iov_t* iov, size_t count, unsigned flags,
                        uct_completion_t* completion) {
  pending[1] = completion;
  return NULL;
}

static ucs_status_t Request(uct_ep_h ep, uct_tag_t tag, const void* header, unsigned length,
                            unsigned flags) {
  return UCS_OK;
}

static ucs_status_t Receive(uct_iface_h iface, uct_tag_t tag, uct_tag_t mask, const uct_iov_t* iov,
                            size_t count, uct_tag_context_t* context) {
  return UCS_OK;
}

static unsigned Progress(uct_iface_h iface) {
  for (int i = 0; i < 2; ++i) {
    uct_completion_update_status(pending[i], i == 0 ? UCS_OK : UCS_ERR_CANCELED);
    if (--pending[i]->count == 0) pending[i]->func(pending[i]);
  }
  return 2;
}

// The agent takes it as the sign of a recent UCT.
void uct_iface_estimate_perf(void) {}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* opened) {
  static uct_iface_t iface = {{.iface_query = Query,
                               .ep_create = Create,
                               .ep_tag_eager_short = Short,
                               .ep_tag_eager_bcopy = Bcopy,
                               .ep_tag_eager_zcopy = Zcopy,
                               .ep_tag_rndv_zcopy = Rendezvous,
                               .ep_tag_rndv_request = Request,
                               .iface_tag_recv_zcopy = Receive,
                               .iface_progress = Progress}};
  *opened = &iface;
  return UCS_OK;
}
