// Recording one UCP call. The wrappers describe it and say how to forward it.
#pragma once

#include <ucp/api/ucp.h>

#include "agent/layers/cuda/memory.h"
#include "agent/layers/ucp/completions.h"
#include "agent/layers/ucp/pending.h"
#include "agent/record/call.h"
#include "agent/record/handle_map.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::ucp {

struct Endpoint {
  abi::UcpEndpointRow* row = nullptr;
  uint32_t id = 0;
};

struct LayerState {
  bool recording = false;
  Extent libucp;
  Extent agent;
  HandleMap<Endpoint, 12> endpoints;                   // Those that have been used.
  std::array<std::atomic<uint64_t>, 256> tag_masks{};  // The rows of kTagMasks, by their ids.
};

inline constinit LayerState layer;

// Null if there is no room.
[[gnu::cold]] const Endpoint* AddEndpoint(ucp_ep_h ep);

[[gnu::always_inline]] inline const Endpoint* EndpointOf(ucp_ep_h ep) {
  const Endpoint* known = layer.endpoints.Find(reinterpret_cast<uintptr_t>(ep));
  return known != nullptr ? known : AddEndpoint(ep);
}

struct Operation {
  ucp_ep_h ep = nullptr;
  const void* buffer = nullptr;
  uint64_t bytes = 0;
  uint64_t address = 0;  // Or the tag.
  uint32_t key = 0;
  uint64_t tag_mask = 0;
  void* own_request = nullptr;         // If the caller provides the request's memory.
  bool has_callback = false;           // The agent's stand-in is in place.
  const Endpoint* endpoint = nullptr;  // Found from `ep` unless it is given.
  bool is_list = false;                // `buffer` is an array of ucp_dt_iov_t, and not empty.
};

// The old forms are built on the new, and UCP calls those through the PLT. A call in tail position
// then seems to come from the agent.
[[gnu::always_inline]] inline bool IsUcpsOwnCall(const void* return_address) {
  return current_gate->HasScope() &&
         (layer.libucp.Contains(return_address) || layer.agent.Contains(return_address));
}

// Null if the call is only to be forwarded.
inline Thread* ThreadFor(const void* return_address) {
  return layer.recording && !IsUcpsOwnCall(return_address) ? LowerThread() : nullptr;
}

// What forwards a call, and returns a ucs_status_ptr_t.
struct Forwarder {
  void* (*call)(const void* context);
  const void* context;
};

void* RecordAny(Thread& thread, Op op, const void* return_address, const Operation& operation,
                Forwarder forward);

// For ThreadFor.
template <Op kOp, typename Forward>
void* Record(Thread& thread, const void* return_address, const Operation& operation,
             const Forward& forward) {
  return RecordAny(
      thread, kOp, return_address, operation,
      {[](const void* self) -> void* { return (*static_cast<const Forward*>(self))(); }, &forward});
}

constexpr bool HasTagMask(Op op) {
  return InfoOf(op).kind == OpKind::kReceive || InfoOf(op).kind == OpKind::kProbe;
}

constexpr uint16_t RecordedOp(Op op) {
  return IdOf(op) | abi::kHasUcxFields | (HasTagMask(op) ? abi::kHasTagMask : 0);
}

// Puts the operation's record in force as the thread's scope, but for its `op`, `flags`, `size`,
// `endpoint` and `time`. `call` is the application's.
[[gnu::always_inline]] inline void FillScope(Thread& thread, Op op, const abi::RingRecord& call,
                                             const Operation& operation) {
  const bool is_message = InfoOf(op).kind == OpKind::kSend || InfoOf(op).kind == OpKind::kReceive;
  abi::RingRecord& record = thread.scope;
  abi::CopyOrigin(record, call, IdOf(op));
  recorder::Add(StateOf(thread).calls, 1);
  record.ucp = StateOf(thread).calls;
  record.key = is_message ? static_cast<uint32_t>(reinterpret_cast<uintptr_t>(operation.buffer))
                          : operation.key;
  record.address = operation.address;
}

// It may also be false for a request at the address of an earlier operation's EarlyCompletion.
[[gnu::always_inline]] inline bool IsInFlight(Thread& thread, void* result) {
  // Between these lie the requests, and outside them the statuses.
  const uintptr_t above_statuses = reinterpret_cast<uintptr_t>(result) - (UCS_INPROGRESS + 1);
  return Likely(above_statuses < static_cast<uintptr_t>(UCS_ERR_LAST) - (UCS_INPROGRESS + 1)) &&
         VeryLikely(result != StateOf(thread).early.request);
}

// ---- The sends and receives that MPI makes for each message. These steps make no call. ----

// The calling thread, if it IsUsual, and so inside a call, and is in no UCP operation. Else null.
[[gnu::always_inline]] inline Thread* UsualThread() {
  ThreadGate* gate = current_gate;
  if (!VeryLikely(gate->scope.op == 0) || !gate->IsUsual()) return nullptr;
  if (gate == nullptr) __builtin_unreachable();
  gate->scope.time = gate->reusable_time;  // For TryOpenScope, while it is in a register.
  return static_cast<Thread*>(gate);
}

// The scope has its `op`, `flags` and `size`. False if the operation needs Record, as each op does
// the first time.
template <Op kOp>
[[gnu::always_inline]] inline bool TryOpenScope(Thread& thread, const Operation& operation) {
  if constexpr (HasTagMask(kOp)) {
    const auto is = [&](uint32_t id) __attribute__((always_inline)) {
      thread.scope.endpoint = id;
      return Likely(recorder::Holds(layer.tag_masks[id], operation.tag_mask));
    };
    // A free row holds 0, which is also a mask. The first is never free.
    if (!is(1) && (operation.tag_mask == 0 || (!is(2) && !is(3) && !is(4)))) return false;
    thread.link = &thread.no_link;
  } else {
    Endpoint* endpoint = nullptr;
    if (!layer.endpoints.TryFindInFirstLevel(reinterpret_cast<uintptr_t>(operation.ep), endpoint) ||
        !VeryLikely(endpoint != nullptr)) {
      return false;
    }
    thread.scope.endpoint = endpoint->id;
    thread.link = &endpoint->row->uct_endpoint;
  }
  if (!VeryLikely(StateOf(thread).inner_totals[IdOf(kOp)] != nullptr)) return false;
  FillScope(thread, kOp, thread.row->packed_call, operation);
  return true;
}

// Records an operation inside another call, whatever its `result`, which it returns.
void* CloseAnyScope(Thread& thread, void* result, bool has_callback, void* own_request);

// The same for a tag receive whose result is null, since its message was there.
void* CloseArrivedReceive(Thread& thread, void* own_request);

// `pending` gets the record too, if the operation is in flight.
[[gnu::always_inline]] inline void CloseScope(Thread& thread, Op op, PendingOp* pending = nullptr) {
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    if (pending == nullptr) {
      record = thread.scope;
    } else {
      abi::CopyWithFlags(record, thread.scope, kFlagInProgress, &pending->record);
    }
  });
  abi::SiteRow& totals = *StateOf(thread).inner_totals[IdOf(op)];
  recorder::Add(totals.count, 1);
  recorder::Add(totals.bytes, thread.scope.size);
  abi::SetHead(thread.scope, 0);
}

// False if it needs CloseAnyScope.
template <Op kOp>
[[gnu::always_inline]] inline bool TryCloseScope(Thread& thread, void* result, bool has_callback) {
  constexpr bool kSends = InfoOf(kOp).kind == OpKind::kSend;
  if (kSends && Likely(result == nullptr)) {
    recorder::Store(thread.row->send_state, static_cast<abi::SendState>(SendProgress::kDone));
    CloseScope(thread, kOp);
    return true;
  }
  Pool<PendingOp>& pool = StateOf(thread).pending_ops;
  PendingOp*& chain = pending_by_request.ChainOf(reinterpret_cast<uintptr_t>(result));
  if (!IsInFlight(thread, result) || !IsSoleThread(&thread) || !VeryLikely(chain == nullptr) ||
      !VeryLikely(pool.Top() != nullptr)) {
    return false;
  }
  PendingOp& op = *pool.Top();
  pool.Pop(op);
  op.next = nullptr;
  chain = &op;
  FillPending(thread, op, kSends, result, has_callback);
  CloseScope(thread, kOp, &op);
  return true;
}

}  // namespace uctrace::agent::ucp
