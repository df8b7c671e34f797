// Starts a UCX that was linked into the program, where no preloaded library can see its calls.
#include <stdio.h>
#include <ucp/api/ucp.h>

int main(void) {
  const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t defaults = {0};
  ucp_context_h context;
  ucp_worker_h worker;
  if (ucp_init(&features, NULL, &context) != UCS_OK) return 1;
  if (ucp_worker_create(context, &defaults, &worker) != UCS_OK) return 2;
  ucp_worker_destroy(worker);
  ucp_cleanup(context);
  puts("done");
  return 0;
}
