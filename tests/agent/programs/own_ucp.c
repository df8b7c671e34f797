// UCP without MPI, in a process that talks to itself. Link it with slow_return.c.
#include <pthread.h>
#include <string.h>
#include <ucp/api/ucp.h>

extern void (*before_return)(void);

static ucp_worker_h worker;
static ucp_ep_h ep;
static int received;
static const ucp_request_param_t kPlain;

static ucs_status_t Finish(void* request) {
  if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_STATUS(request);
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  const ucs_status_t status = ucp_request_check_status(request);
  ucp_request_free(request);
  return status;
}

static void OnReceive(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info,
                      void* argument) {
  received += status == UCS_OK;
}

static void OnFlush(void* request, ucs_status_t status) {}

static void* Deliver(void* argument) {
  Finish(ucp_tag_send_nbx(ep, "hello", 5, 77, &kPlain));
  while (received == 0) ucp_worker_progress(worker);
  return argument;
}

static void DeliverOnAnotherThread(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, Deliver, NULL) == 0) pthread_join(thread, NULL);
}

// The request is never looked at, so only its callback tells that it ended.
static int Overtaken(void) {
  static char buffer[9];
  const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                     .cb.recv = OnReceive};
  before_return = DeliverOnAnotherThread;
  ucp_tag_recv_nbx(worker, buffer, sizeof buffer, 0, 0, &param);  // @receive
  return received != 1;
}

// The first flush has to wait for the connection.
static int Flushes(void) {
  return Finish(ucp_ep_flush_nbx(ep, &kPlain)) != UCS_OK ||  // @flush
         Finish(ucp_ep_flush_nb(ep, 0, OnFlush)) != UCS_OK ||
         Finish(ucp_worker_flush_nbx(worker, &kPlain)) != UCS_OK ||
         Finish(ucp_worker_flush_nb(worker, 0, OnFlush)) != UCS_OK || ucp_ep_flush(ep) != UCS_OK ||
         ucp_worker_flush(worker) != UCS_OK;
}

// No transport takes so much at once.
static int Refused(void) {
  static char large[1 << 20];
  const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
  if (Finish(ucp_ep_flush_nbx(ep, &kPlain)) != UCS_OK) return 1;
  void* result = ucp_tag_send_nbx(ep, large, sizeof large, 77, &param);  // @refused
  return UCS_PTR_STATUS(result) != UCS_ERR_NO_RESOURCE;
}

int main(int argc, char** argv) {
  const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  const ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                             .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_context_h context;
  ucp_address_t* address;
  size_t size;
  if (argc != 2 || ucp_init(&params, NULL, &context) != UCS_OK ||
      ucp_worker_create(context, &worker_params, &worker) != UCS_OK ||
      ucp_worker_get_address(worker, &address, &size) != UCS_OK) {
    return 2;
  }
  const ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                     .address = address};
  if (ucp_ep_create(worker, &ep_params, &ep) != UCS_OK) return 2;
  if (strcmp(argv[1], "refused") == 0) return Refused();
  return strcmp(argv[1], "overtaken") == 0 ? Overtaken() : Flushes();
}
