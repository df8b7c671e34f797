// Recording one UCT operation, and tying it to the UCP operation that it serves.
#pragma once

#include <uct/api/uct.h>

#include <cstdint>

#include "agent/core/thread.h"
#include "agent/cuda/place.h"
#include "agent/ucp/pending.h"
#include "agent/ucp/wire.h"
#include "agent/uct/completion_proxy.h"
#include "agent/uct/gpu_buffers.h"
#include "agent/uct/interface.h"

namespace uctrace::agent::uct {

struct Transfer {
  uint64_t bytes = 0;            // A bcopy's size is its result instead.
  uint64_t address = 0;          // Remote; or the tag.
  uint32_t key = 0;              // The remote key's digest, or the active-message id.
  const void* buffer = nullptr;  // The first local one. A bcopy has none.
};

// What may give away the owner of an operation that is issued from progress.
struct Clues {
  uct_completion_t* completion = nullptr;
  const void* pack_argument = nullptr;
  const void* landing = nullptr;  // The local buffer of a get.
  bool is_short_send = false;
  uint8_t id = 0;  // Of a short active message.
  uint32_t length = 0;
  const void* payload = nullptr;
  uint64_t header = 0;
};

struct Attribution {
  ucp::PendingOp* op = nullptr;
  bool by_landing = false;
  uint32_t number = 0;  // The op's, since its notes are used again.
};

// For an operation outside any UCP scope. Fills in the record's origin, or flags it as unknown.
Attribution Attribute(Thread& thread, Reach reach, const Clues& clues, abi::Record& record);
void SetOrigin(const ucp::PendingOp& op, abi::Record& record);

// After the transport has accepted the operation.
void Consume(const Attribution& attribution, uint64_t bytes);

inline ucs_status_t StatusOf(ucs_status_t status) { return status; }
inline ucs_status_t StatusOf(ssize_t size) {
  return size < 0 ? static_cast<ucs_status_t>(size) : UCS_OK;
}
// A rendezvous is never complete at once, and its handle is an index that may be 0.
inline ucs_status_t StatusOf(void* handle) {
  return UCS_PTR_IS_ERR(handle) ? UCS_PTR_STATUS(handle) : UCS_INPROGRESS;
}

// Counts and records an operation that has returned.
template <Op kOp>
[[gnu::always_inline]] inline void Conclude(Thread& thread, abi::Record& record,
                                            abi::TrafficRow& traffic, ucs_status_t status) {
  if (status == UCS_ERR_NO_RESOURCE) [[unlikely]]
    return recorder::Add(traffic.retries, 1);
  if (UCS_STATUS_IS_ERR(status)) [[unlikely]] {
    record.status = status;
    recorder::Add(traffic.errors, 1);
  } else {
    if (status == UCS_INPROGRESS) record.flags |= kFlagInProgress;
    // A send that has only begun to connect its endpoint is still queued.
    if (InfoOf(kOp).kind != OpKind::kActiveMessage || record.ucx.key != ucp::wire::kWireup) {
      ++thread.uct_operations;
    }
    recorder::Add(traffic.count, 1);
    recorder::Add(traffic.bytes, record.bytes);
  }
  thread.ring.Append(record);
}

// `forward` takes the transport's operations, the completion to use, and the record, which it may
// amend.
template <Op kOp, typename Forward>
[[gnu::always_inline]] inline auto Issue(Endpoint& endpoint, const Transfer& transfer,
                                         const Clues& clues, Forward forward) {
  const uct_iface_ops_t& ops = endpoint.interface->ops;
  abi::Record record;
  Thread* attached = UcxThread();
  if (attached == nullptr) [[unlikely]]
    return forward(ops, clues.completion, record);
  Thread& thread = *attached;
  const uint64_t reusable = std::exchange(thread.reusable_time, 0);
  const bool reused = reusable > thread.reuse_above && !InfoOf(kOp).Has(kTraitZeroCopy);
  const Origin& origin = thread.scope.origin;
  record.time = reused ? reusable : thread.Now();
  record.op = IdOf(kOp);
  record.flags = origin.flags | (reused ? kFlagTimeReused : 0);
  record.status = 0;
  record.site = origin.site;
  record.call = origin.call;
  record.bytes = transfer.bytes;
  record.ucx = {origin.ucp,  origin.ucp_op, MemoryKind::kHost, 0,
                endpoint.id, transfer.key,  transfer.address,  0};
  Attribution attribution;
  if (origin.ucp_op == 0) [[unlikely]] {
    const Clues copy = clues;  // Keeps the original in registers on the quick path.
    attribution = Attribute(thread, endpoint.interface->reach, copy, record);
  }
  if (endpoint.has_peer) LinkUcpEndpoint(thread, endpoint.id);
  // The endpoint may be destroyed by a handler that the operation runs.
  abi::TrafficRow* known = endpoint.traffic[IdOf(kOp)];
  if (cuda::IsDriverLoaded()) [[unlikely]] {
    if (auto* own = MarkBuffer(thread, endpoint, transfer.buffer, record)) known = own;
  }
  abi::TrafficRow& traffic = known != nullptr ? *known : AddTraffic(endpoint, kOp);
  CompletionProxy* proxy =
      clues.completion == nullptr ? nullptr : TryMakeProxy(thread, *clues.completion, record);

  const auto result =
      forward(ops, proxy == nullptr ? clues.completion : &proxy->completion, record);

  const ucs_status_t status = StatusOf(result);
  if (proxy != nullptr && status != UCS_INPROGRESS) {
    CancelProxy(thread, *proxy, record);
    record.ucx.extra = 0;
  }
  if (!UCS_STATUS_IS_ERR(status)) [[likely]] {
    if constexpr (std::is_same_v<decltype(result), const ssize_t>) record.bytes = result;
    if (attribution.op != nullptr) Consume(attribution, record.bytes);
  }
  Conclude<kOp>(thread, record, traffic, status);
  return result;
}

}  // namespace uctrace::agent::uct
