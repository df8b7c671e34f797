// The wrappers of UCP's start-up, progress and endpoints.
#include <pthread.h>

#include <cstddef>
#include <cstring>

#include "agent/layers/process/process.h"
#include "agent/layers/ucp/ucx_library.h"
#include "agent/layers/ucp/wrap.h"
#include "agent/record/failures.h"
#include "model/facts.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::ucp {
namespace {

constexpr uint32_t kEndpointCap = 1 << 19;
// So many get a row as they are made. An MPI may make one for every rank, and use few.
constexpr uint32_t kEagerEndpoints = 256;

std::atomic<uint32_t> endpoints_made{0};
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::UcpEndpointRow> table(segment, abi::Table::kUcpEndpoints);

void StartLayer(ucp_context_h context, const void* inside_libucp) {
  ucp_context_attr_t attributes[2] = {};  // With room for what later releases append.
  attributes[0].field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
  auto* query = Next<decltype(::ucp_context_query)>("ucp_context_query").Get();
  const Extent libucp = ExtentOf(inside_libucp);
  const Extent agent = ExtentOf(&layer);
  const recorder::ScopedLock lock(mutex);
  if (layer.recording) return;
  if (query != nullptr && query(context, attributes) == UCS_OK) {
    SetRequestSize(attributes[0].request_size);
  }
  layer.libucp = libucp;
  layer.agent = agent;
  layer.recording = true;
  SetLayerFact(fact::kUcpLayer, nullptr);
}

// It is never freed, since operations in flight point to it. The cap bounds them.
Endpoint* TryAddEndpoint() {
  const recorder::ScopedLock lock(mutex);
  const bool room = table.size() < ScaledCap(kEndpointCap) && table.TryMakeRoom(1);
  Endpoint* endpoint = room ? TryNew<Endpoint>() : nullptr;
  if (endpoint == nullptr) {
    segment.CountDrop(Drop::kEndpoints);
    return nullptr;
  }
  const auto added = table.TryAdd({});
  endpoint->row = added.row;
  endpoint->id = added.id;
  return endpoint;
}

void NoteEndpointError(const Endpoint& endpoint, ucs_status_t status) {
  Thread* thread = LowerThread();
  if (thread == nullptr) return;
  recorder::Store(endpoint.row->error, status);
  abi::Record record{thread->Now(), IdOf(Op::ucp_ep_error), 0, status};
  record.ucx = {.endpoint = endpoint.id};
  thread->Append(record);
  NoteUcxFailure(Layer::kUcp, status, "endpoint error", UcxStatusText(status));
}

void OnEndpointError(uintptr_t argument, uintptr_t ep, uintptr_t status, uintptr_t unused,
                     AnyCallback handler) {
  if (const Endpoint* endpoint =
          IsRecording() ? EndpointOf(reinterpret_cast<ucp_ep_h>(ep)) : nullptr) {
    NoteEndpointError(*endpoint, static_cast<ucs_status_t>(static_cast<int8_t>(status)));
  }
  handler(argument, ep, status, unused);
}

// Without a handler UCP logs the error, and the agent hears of it there.
bool TryReplaceErrorHandler(const ucp_ep_params_t& params, ucp_ep_params_t& copy) {
  const uint64_t mask = params.field_mask;
  if ((mask & UCP_EP_PARAM_FIELD_ERR_HANDLER) == 0 ||
      mask >= uint64_t{2} * UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR) {
    return false;
  }
  memcpy(&copy, &params, offsetof(ucp_ep_params_t, name));  // The rest is not in older releases.
  if ((mask & UCP_EP_PARAM_FIELD_NAME) != 0) copy.name = params.name;
  if ((mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR) != 0) copy.local_sockaddr = params.local_sockaddr;
  copy.err_handler.cb = StandIns<OnEndpointError>::For(params.err_handler.cb);
  return true;
}

Operation Closing(ucp_ep_h ep) {
  return {.endpoint = layer.endpoints.Erase(reinterpret_cast<uintptr_t>(ep))};
}

constinit Next<decltype(::ucp_init_version)> next_init("ucp_init_version");
constinit Next<decltype(::ucp_worker_progress)> next_progress("ucp_worker_progress");

[[gnu::noinline]] unsigned ProgressOutsideScope(ucp_worker_h worker) {
  auto* next = next_progress.Get();
  if (next == nullptr) return 0;
  Thread* thread = current_thread;
  if (thread == nullptr) return next(worker);
  thread->reusable_time = 0;
  const ScopedNoOrigin scope(*thread);
  return next(worker);
}

}  // namespace

const Endpoint* AddEndpoint(ucp_ep_h ep) {
  Endpoint* endpoint = TryAddEndpoint();
  if (endpoint != nullptr) layer.endpoints.Insert(reinterpret_cast<uintptr_t>(ep), endpoint);
  return endpoint;
}

UCTRACE_EXPORT ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                                             const ucp_params_t* params, const ucp_config_t* config,
                                             ucp_context_h* context_p) {
  auto* next = next_init.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  const bool supported = StartUcx();
  const ucs_status_t status = next(api_major_version, api_minor_version, params, config, context_p);
  if (supported && status == UCS_OK) StartLayer(*context_p, reinterpret_cast<const void*>(next));
  if (IsRecording() && segment.header().mpi_phase == MpiPhase::kNotStarted) {
    LowerThread();
    process::WatchSignals();
  }
  return status;
}

// What progress issues belongs to whichever operation caused it, not to the one that is waiting.
UCTRACE_EXPORT unsigned ucp_worker_progress(ucp_worker_h worker) {
  auto* next = next_progress.Found();
  if (next == nullptr) [[unlikely]]
    return ProgressOutsideScope(worker);
  if (Thread* thread = current_thread) [[likely]] {
    if (thread->HasScope()) [[unlikely]]
      return ProgressOutsideScope(worker);
    thread->reusable_time = 0;
  }
  return next(worker);
}

UCTRACE_EXPORT ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params,
                                          ucp_ep_h* ep_p) {
  const bool recorded = layer.recording && IsRecording();
  Endpoint* endpoint = recorded && ++endpoints_made <= kEagerEndpoints ? TryAddEndpoint() : nullptr;
  ucp_ep_params_t copy{};
  if (recorded && params != nullptr && TryReplaceErrorHandler(*params, copy)) {
    params = &copy;
  }
  const auto status =
      WrapPlain<Op::ucp_ep_create, ucs_status_t>({.endpoint = endpoint}, worker, params, ep_p);
  if (status != UCS_OK) return status;
  // The address may be that of an endpoint which went away with its worker.
  layer.endpoints.Erase(reinterpret_cast<uintptr_t>(*ep_p));
  if (endpoint != nullptr) layer.endpoints.TryAdd(reinterpret_cast<uintptr_t>(*ep_p), endpoint);
  return status;
}

UCTRACE_EXPORT void* ucp_ep_close_nb(ucp_ep_h ep, unsigned mode) {
  return WrapPlain<Op::ucp_ep_close_nb, void*>(Closing(ep), ep, mode);
}

UCTRACE_EXPORT void* ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_ep_close_nbx>(Closing(ep), param, ep);
}

UCTRACE_EXPORT void* ucp_disconnect_nb(ucp_ep_h ep) {
  return WrapPlain<Op::ucp_disconnect_nb, void*>(Closing(ep), ep);
}

UCTRACE_EXPORT void ucp_ep_destroy(ucp_ep_h ep) {
  auto* next = next_of<Op::ucp_ep_destroy, decltype(::ucp_ep_destroy)>.Get();
  if (next == nullptr) return;
  Thread* thread = ThreadFor(__builtin_return_address(0));
  if (thread == nullptr) return next(ep);
  Record<Op::ucp_ep_destroy>(*thread, __builtin_return_address(0), Closing(ep), [=]() -> void* {
    next(ep);
    return nullptr;
  });
}

}  // namespace uctrace::agent::ucp
