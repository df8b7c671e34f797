// The agent's notes on the transport interfaces that it has patched, and on their endpoints.
#pragma once

#include <uct/api/uct.h>

#include <array>
#include <cstdint>

#include "agent/ops.h"
#include "agent/record/handle_map.h"
#include "agent/record/thread.h"
#include "recorder/abi.h"

namespace uctrace::agent::uct {

struct Interface;

// What the remote addresses of a transport's operations lie in.
enum class Reach : uint8_t {
  kPeer,
  kPeerGpu,  // cuda_ipc.
  kOwnGpu,   // cuda_copy and gdr_copy, which copy within the process and have no peer.
};

using TrafficRows = std::array<abi::TrafficRow*, EndOf(Layer::kUct)>;
inline constinit TrafficRows no_traffic{};

// UCX lets one thread at a time use an endpoint, so its totals need no lock of their own.
struct Endpoint {
  Interface* interface = nullptr;
  uint64_t remote_address = 0;
  abi::UctEndpointRow* row = nullptr;  // Null until it is used.
  uint32_t id = 0;
  bool has_peer = false;  // The one of the UCP endpoints that use it.
  TrafficRows* traffic = &no_traffic;
};

// It is never freed.
struct Interface {
  uct_iface_h handle = nullptr;  // Null once it is closed.
  uct_iface_ops_t ops{};         // The transport's own.
  uint32_t id = 0;
  Reach reach = Reach::kPeer;
  uint64_t device_digest = 0;
  uint64_t transport_digest = 0;
  size_t device_address_size = 0;
  size_t interface_address_size = 0;
  size_t endpoint_address_size = 0;
  uct_error_handler_t error_handler = nullptr;
  void* error_argument = nullptr;
  Endpoint others;  // For endpoints that found no room, and operations that have none.
};

inline constinit HandleMap<Interface> interfaces;  // Has every patched interface.
inline constinit HandleMap<Endpoint, 12> endpoints;

inline Interface& InterfaceOf(uct_iface_h iface) {
  return *interfaces.Find(reinterpret_cast<uintptr_t>(iface));
}

// For an endpoint of a patched interface.
[[gnu::always_inline]] inline Endpoint& EndpointOf(uct_ep_h ep) {
  Endpoint* endpoint = endpoints.Find(reinterpret_cast<uintptr_t>(ep));
  // A transport may free an endpoint without the agent seeing it, and the address be used again.
  if (endpoint != nullptr && endpoint->interface->handle == ep->iface) [[likely]]
    return *endpoint;
  return InterfaceOf(ep->iface).others;
}

// Gives the endpoint a row, unless it has one. If there is no room, it gets the interface's.
bool TryAddRow(Endpoint& endpoint);

abi::TrafficRow* TryAddTraffic(const abi::TrafficRow& row);
[[gnu::cold]] abi::TrafficRow& AddTraffic(Endpoint& endpoint, Op op);

// A UCP endpoint has the same peer as the first UCT endpoint that is used on its behalf. For a
// thread that has a scope.
[[gnu::always_inline]] inline void LinkUcpEndpoint(Thread& thread, const Endpoint& endpoint) {
  if (Likely(endpoint.has_peer))
    recorder::Store(*std::exchange(thread.link, &thread.no_link), endpoint.id);
}

// Each replaces its part of an interface's operations with the agent's.
void PatchEndpointOperations(uct_iface_ops_t& ops);
void PatchDataOperations(uct_iface_ops_t& ops);

template <typename Function>
void Patch(Function*& operation, Function* replacement) {
  if (operation != nullptr) operation = replacement;
}

// The error handler of an interface; `interface` is the Interface.
ucs_status_t OnEndpointError(void* interface, uct_ep_h ep, ucs_status_t status);

}  // namespace uctrace::agent::uct
