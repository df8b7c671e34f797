// The UCT layer's part in a shortcut: see agent/core/shortcut.h.
#pragma once

#include "agent/core/shortcut.h"
#include "agent/uct/transfer.h"

namespace uctrace::agent::uct {

// Whether this is the short active message that the current MPI call's shortcut expects.
[[gnu::always_inline]] inline bool IsExpected(uct_ep_h ep, uint8_t id, unsigned length) {
  const Shortcut& taken = *shortcut.taken;
  return shortcut.stage == Stage::kInUcp && Likely(taken.uct_endpoint == ep) &&
         Likely(taken.uct_interface == ep->iface) && Likely(taken.record.extra == id) &&
         Likely(taken.record.bytes == length);
}

// For one that is not: has the shortcut expect it next time, if it can.
[[gnu::cold]] inline void Expect(uct_ep_h ep, uint8_t id) {
  Shortcut& taken = *shortcut.taken;
  const Endpoint& endpoint = EndpointOf(ep);
  abi::TrafficRow* traffic = endpoint.traffic[IdOf(Op::uct_ep_am_short)];
  if (!taken.record.is_send() || id == ucp::wire::kWireup || traffic == nullptr) return;
  taken.uct_endpoint = ep;
  taken.uct_interface = ep->iface;
  taken.uct_send = reinterpret_cast<void*>(endpoint.interface->ops.ep_am_short);
  taken.traffic = traffic;
  taken.record.extra = id;
  taken.record.uct_endpoint = endpoint.id;
}

// Ends an expected message that was refused, or that made something else happen.
[[gnu::noinline]] inline ucs_status_t FinishOrdinarily(ucs_status_t status) {
  if (Thread* thread = UcxThread()) {
    abi::Record record = shortcut.taken->record.Uct();
    Conclude<Op::uct_ep_am_short>(*thread, record, *shortcut.taken->traffic, status);
  }
  return status;
}

[[gnu::always_inline]] inline ucs_status_t TakeShortcut(uct_ep_h ep, uint8_t id, uint64_t header,
                                                        const void* payload, unsigned length) {
  const Shortcut& taken = *shortcut.taken;
  shortcut.stage = Stage::kInUct;
  const ucs_status_t status =
      reinterpret_cast<uct_ep_am_short_func_t>(taken.uct_send)(ep, id, header, payload, length);
  if (status != UCS_OK || shortcut.stage != Stage::kInUct) [[unlikely]]
    return FinishOrdinarily(status);
  // Here, UCX's lock still keeps other threads from this row.
  recorder::Add(taken.traffic->count, 1);
  recorder::Add(taken.traffic->bytes, uint64_t{taken.record.bytes} + sizeof header);
  shortcut.stage = Stage::kUctDone;
  return UCS_OK;
}

}  // namespace uctrace::agent::uct
