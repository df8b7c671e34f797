// UCP without MPI: the old forms, and then a peer that dies.
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static ucp_worker_h worker;
static int callbacks;
static int failed;

static void OnSend(void* request, ucs_status_t status) { callbacks += request && status == UCS_OK; }

static void OnReceive(void* request, ucs_status_t status, ucp_tag_recv_info_t* info) {
  callbacks += request && status == UCS_OK && info->length == 5;
}

static void OnError(void* argument, ucp_ep_h ep, ucs_status_t status) {
  failed = argument == &failed && ep != NULL && status != UCS_OK;
}

static void Finish(void* request) {
  if (!UCS_PTR_IS_PTR(request)) return;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  ucp_request_free(request);
}

int main(void) {
  int channel[2];
  if (pipe(channel) != 0) return 1;
  const pid_t peer = fork();
  const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t worker_params = {0};
  ucp_context_h context;
  ucp_init(&params, NULL, &context);
  ucp_worker_create(context, &worker_params, &worker);
  char buffer[4096] = {0};
  if (peer == 0) {
    ucp_address_t* address;
    size_t size;
    ucp_worker_get_address(worker, &address, &size);
    if (write(channel[1], address, size) < 0) return 1;
    Finish(ucp_tag_recv_nb(worker, buffer, 9, ucp_dt_make_contig(1), 0, 0, OnReceive));
    mkdir("received", 0700);
    while (callbacks == 1) ucp_worker_progress(worker);
    abort();
  }
  if (read(channel[0], buffer, sizeof buffer) <= 0) return 1;
  const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                   UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                   UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                     .address = (ucp_address_t*)buffer,
                                     .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                     .err_handler = {OnError, &failed}};
  ucp_ep_h ep;
  if (ucp_ep_create(worker, &ep_params, &ep) != UCS_OK) return 1;
  Finish(ucp_tag_send_sync_nb(ep, "hello", 5, ucp_dt_make_contig(1), 77, OnSend));  // @send
  while (access("received", F_OK) != 0) ucp_worker_progress(worker);
  kill(peer, SIGKILL);
  waitpid(peer, NULL, 0);
  while (!failed) ucp_worker_progress(worker);
  return callbacks == 1 ? 0 : 1;
}
