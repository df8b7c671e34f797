// Stands between the agent and UCP, and holds a receive's thread up just before it returns.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ucp/api/ucp.h>

void (*before_return)(void);

void* ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                       ucp_tag_t mask, const ucp_request_param_t* param) {
  __typeof__(ucp_tag_recv_nbx)* next = dlsym(RTLD_NEXT, "ucp_tag_recv_nbx");
  void* request = next(worker, buffer, count, tag, mask, param);
  before_return();
  return request;
}
