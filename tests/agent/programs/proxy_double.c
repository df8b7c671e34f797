// Stands in for a libuct with an adapter that offloads rendezvous and puts from lists, and for the
// release of UCX that DOUBLE_MINOR names. An operation completes at the next progress.
#include <stdlib.h>
#include <uct/api/uct.h>

uct_completion_t* last_given;  // For the program to look at.
static uct_completion_t* pending;

static ucs_status_t Query(uct_iface_h iface, uct_iface_attr_t* attributes) { return UCS_OK; }

static ucs_status_t Create(const uct_ep_params_t* params, uct_ep_h* created) {
  static uct_ep_t ep;
  ep.iface = params->iface;
  *created = &ep;
  return UCS_OK;
}

// As in the mlx5 transports, the handle is an index, and the first is 0.
static void* Rendezvous(uct_ep_h ep, uct_tag_t tag, const void* header, unsigned header_length,
                        const uct_iov_t* iov, size_t count, unsigned flags,
                        uct_completion_t* completion) {
  last_given = pending = completion;
  return (void*)(tag % 3);
}

static ucs_status_t Cancel(uct_ep_h ep, void* handle) {
  pending = NULL;
  return UCS_OK;
}

static unsigned Progress(uct_iface_h iface) {
  uct_completion_t* done = pending;
  pending = NULL;
  if (done != NULL && --done->count == 0) done->func(done);
  return done != NULL;
}

ucs_status_t uct_ep_put_sgl_zcopy(uct_ep_h ep, void* const* buffers, const size_t* lengths,
                                  const void* memory_handles, const uint64_t* addresses,
                                  const uct_rkey_t* keys, const size_t* repeats,
                                  const size_t* strides, size_t count,
                                  uct_completion_t* completion) {
  if (count != 2 || lengths[1] != 20 || addresses[1] != 0x2000 || keys[1] != 6) abort();
  last_given = pending = completion;
  return UCS_INPROGRESS;
}

void ucp_get_version(unsigned* major, unsigned* minor, unsigned* patch) {
  *major = 1;
  *minor = strtoul(getenv("DOUBLE_MINOR"), NULL, 10);
  *patch = 0;
}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t* params,
                            const uct_iface_config_t* config, uct_iface_h* opened) {
  static uct_iface_t iface = {{.iface_query = Query,
                               .ep_create = Create,
                               .ep_tag_rndv_zcopy = Rendezvous,
                               .ep_tag_rndv_cancel = Cancel,
                               .iface_progress = Progress}};
  *opened = &iface;
  return UCS_OK;
}
