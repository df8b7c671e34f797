// Endpoints: their rows, and the addresses from which an analysis finds their peers.
#include <pthread.h>

#include "agent/layers/uct/interface.h"
#include "agent/record/thread.h"
#include "agent/runtime/symbols.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::uct {

namespace {

constexpr uint32_t kEndpointCap = 3 << 17;
// So many get a row as they are made. An MPI may make some for every rank, and use few.
constexpr uint32_t kEagerEndpoints = 1024;

pthread_mutex_t endpoints_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::UctEndpointRow> endpoint_rows(segment,
                                                                   abi::Table::kUctEndpoints);
constinit recorder::TableWriter<abi::TrafficRow> traffic_rows(segment, abi::Table::kTraffic);
abi::TrafficRow uncounted;
std::atomic<uint32_t> endpoints_made{0};

constinit Next<ucs_status_t(uct_ep_h, const uct_device_addr_t*, const uct_ep_addr_t*, const void*)>
    next_connect_v2("uct_ep_connect_to_ep_v2");

// A remote address has the sizes of this side's, since both use one transport.
uint64_t DigestRemote(const Interface& interface, const void* device, const void* address,
                      size_t size) {
  if ((device == nullptr && interface.device_address_size != 0) ||
      (address == nullptr && size != 0)) {
    return 0;
  }
  return recorder::DigestBytes(
      address, size,
      recorder::DigestBytes(device, interface.device_address_size, interface.transport_digest));
}

// Null unless the endpoint has, or now gets, a row of its own. `ep` may be of any interface.
Endpoint* FindOwn(uct_ep_h ep) {
  Endpoint* endpoint = IsRecording() ? endpoints.Find(reinterpret_cast<uintptr_t>(ep)) : nullptr;
  const bool is_it = endpoint != nullptr && endpoint->interface->handle == ep->iface;
  return is_it && TryAddRow(*endpoint) ? endpoint : nullptr;
}

void Forget(uct_ep_h ep) {
  Endpoint* endpoint = endpoints.Erase(reinterpret_cast<uintptr_t>(ep));
  if (endpoint != nullptr && endpoint->traffic != &no_traffic) free(endpoint->traffic);
  free(endpoint);
}

ucs_status_t Create(const uct_ep_params_t* params, uct_ep_h* ep_p) {
  Interface& interface = InterfaceOf(params->iface);
  const ucs_status_t status = interface.ops.ep_create(params, ep_p);
  if (status != UCS_OK || !IsRecording()) return status;
  const auto key = reinterpret_cast<uintptr_t>(*ep_p);
  Forget(*ep_p);
  constexpr uint64_t kAddresses = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
  const uint64_t remote = (params->field_mask & kAddresses) != kAddresses
                              ? 0
                              : DigestRemote(interface, params->dev_addr, params->iface_addr,
                                             interface.interface_address_size);
  auto* endpoint = TryNew<Endpoint>(&interface, remote);
  if (endpoint == nullptr || !endpoints.TryAdd(key, endpoint)) {
    free(endpoint);
    segment.CountDrop(Drop::kEndpoints);
  } else if (++endpoints_made <= kEagerEndpoints && TryAddRow(*endpoint) && remote != 0 &&
             current_thread != nullptr && current_thread->HasScope()) {
    LinkUcpEndpoint(*current_thread, *endpoint);
  }
  return status;
}

void Destroy(uct_ep_h ep) {
  const Interface& interface = InterfaceOf(ep->iface);
  Forget(ep);
  interface.ops.ep_destroy(ep);
}

ucs_status_t GetAddress(uct_ep_h ep, uct_ep_addr_t* address) {
  const Interface& interface = InterfaceOf(ep->iface);
  const ucs_status_t status = interface.ops.ep_get_address(ep, address);
  if (const Endpoint* endpoint = status == UCS_OK ? FindOwn(ep) : nullptr) {
    recorder::Store(
        endpoint->row->address,
        recorder::DigestBytes(address, interface.endpoint_address_size, interface.device_digest));
  }
  return status;
}

void NoteConnection(uct_ep_h ep, const uct_device_addr_t* device, const uct_ep_addr_t* address) {
  if (const Endpoint* endpoint = FindOwn(ep)) {
    const Interface& interface = *endpoint->interface;
    recorder::Store(endpoint->row->remote_address,
                    DigestRemote(interface, device, address, interface.endpoint_address_size));
  }
}

ucs_status_t Connect(uct_ep_h ep, const uct_device_addr_t* device, const uct_ep_addr_t* address) {
  NoteConnection(ep, device, address);
  return InterfaceOf(ep->iface).ops.ep_connect_to_ep(ep, device, address);
}

}  // namespace

// Since UCX 1.14, UCP connects through this function, which bypasses the interface's table.
UCTRACE_EXPORT ucs_status_t uct_ep_connect_to_ep_v2(uct_ep_h ep, const uct_device_addr_t* device,
                                                    const uct_ep_addr_t* address,
                                                    const void* params) {
  auto* next = next_connect_v2.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  NoteConnection(ep, device, address);
  return next(ep, device, address, params);
}

bool TryAddRow(Endpoint& endpoint) {
  const Endpoint& others = endpoint.interface->others;
  if (endpoint.id != 0) return endpoint.row != nullptr;
  const recorder::ScopedLock lock(endpoints_mutex);
  if (&endpoint == &others || endpoint_rows.size() < ScaledCap(kEndpointCap)) {
    const auto added =
        endpoint_rows.TryAdd({endpoint.interface->id, 0, 0, endpoint.remote_address});
    endpoint.row = added.row;
    endpoint.id = added.id;
  }
  endpoint.has_peer = endpoint.row != nullptr && &endpoint != &others &&
                      endpoint.interface->reach != Reach::kOwnGpu;
  if (endpoint.row != nullptr) return true;
  endpoint.id = others.id;
  segment.CountDrop(Drop::kEndpoints);
  return false;
}

abi::TrafficRow* TryAddTraffic(const abi::TrafficRow& row) {
  const recorder::ScopedLock lock(endpoints_mutex);
  return traffic_rows.TryAdd(row).row;
}

abi::TrafficRow& AddTraffic(Endpoint& endpoint, Op op) {
  Endpoint& others = endpoint.interface->others;
  abi::TrafficRow* row = nullptr;
  if (TryAddRow(endpoint)) {
    row = TryAddTraffic({endpoint.id, IdOf(op)});
  } else if ((row = (*others.traffic)[IdOf(op)]) == nullptr) {
    row = &AddTraffic(others, op);
  }
  if (row == nullptr) {
    segment.CountDrop(Drop::kTraffic);
    row = &uncounted;
  }
  if (auto* own = endpoint.traffic == &no_traffic ? TryNew<TrafficRows>() : nullptr)
    endpoint.traffic = own;
  if (endpoint.traffic != &no_traffic) (*endpoint.traffic)[IdOf(op)] = row;
  return *row;
}

void PatchEndpointOperations(uct_iface_ops_t& ops) {
  Patch(ops.ep_create, Create);
  Patch(ops.ep_destroy, Destroy);
  Patch(ops.ep_get_address, GetAddress);
  Patch(ops.ep_connect_to_ep, Connect);
}

ucs_status_t OnEndpointError(void* interface, uct_ep_h ep, ucs_status_t status) {
  // Whether this is a failure is for UCP to say: peers that finish also reset their connections.
  if (Thread* thread = LowerThread()) {
    abi::Record record{thread->Now(), IdOf(Op::uct_ep_error), 0, status};
    record.ucx = {};
    if (const Endpoint* endpoint = ep == nullptr ? nullptr : FindOwn(ep)) {
      recorder::Store(endpoint->row->error, status);
      record.ucx.endpoint = endpoint->id;
    }
    thread->Append(record);
  }
  const auto& owner = *static_cast<const Interface*>(interface);
  return owner.error_handler(owner.error_argument, ep, status);
}

}  // namespace uctrace::agent::uct
