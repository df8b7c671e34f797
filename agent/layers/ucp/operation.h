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

[[gnu::cold]] uint16_t AddTagMask(uint64_t mask);

// Programs have very few.
[[gnu::always_inline]] inline uint16_t IdOfTagMask(uint64_t mask) {
  if (mask == 0) return 0;
  if (recorder::Holds(layer.tag_masks[1], mask)) [[likely]]
    return 1;
  return recorder::Holds(layer.tag_masks[2], mask) ? 2 : AddTagMask(mask);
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

// Null if the call is only to be forwarded. The old forms are built on the new, and UCP calls those
// through the PLT; a call in tail position then seems to come from the agent.
inline Thread* ThreadFor(const void* return_address) {
  Thread* thread = layer.recording ? LowerThread() : nullptr;
  const bool is_inner =
      thread != nullptr && thread->HasScope() &&
      (layer.libucp.Contains(return_address) || layer.agent.Contains(return_address));
  return is_inner ? nullptr : thread;
}

// The calling thread, if it is inside an MPI call and in no UCP operation. Else null.
[[gnu::always_inline]] inline Thread* ThreadJustBelowMpi() {
  Thread* thread = current_thread;
  char here;
  const bool is_it =
      thread != nullptr && thread->scope.op == 0 && IsNested(*thread, &here) && layer.recording;
  return __builtin_expect_with_probability(is_it, 1, 0.999) ? thread : nullptr;
}

// Gives the thread's scope its buffer's memory. Of a list, the first buffer speaks for all.
[[gnu::cold]] void MarkScope(Thread& thread, const void* buffer, bool is_list);

// Adds to its record how a call has ended that has left nothing in flight.
void NoteEndAtOnce(Thread& thread, abi::RingRecord& record, void* result, void* own_request);

[[gnu::cold]] abi::SiteRow& AddInnerTotals(Thread& thread, Op op);

namespace internal {

// Puts the operation's record in force as the thread's scope. `call` is the application's.
template <Op kOp>
[[gnu::always_inline]] inline void OpenScope(Thread& thread, const abi::RingRecord& call,
                                             const Operation& operation) {
  constexpr OpKind kKind = InfoOf(kOp).kind;
  constexpr bool kHasMask = kKind == OpKind::kReceive || kKind == OpKind::kProbe;
  constexpr bool kIsMessage = kKind == OpKind::kSend || kKind == OpKind::kReceive;
  abi::RingRecord& record = thread.scope;
  record.op = IdOf(kOp) | abi::kHasUcxFields | (kHasMask ? abi::kHasTagMask : 0);
  thread.Stamp(record, 0);
  record.site = (call.site & abi::kIdMask) | IdOf(kOp) << abi::kIdBits;
  record.call = call.call;
  record.ucp = ++thread.ucx->calls;
  record.key = kIsMessage ? static_cast<uint32_t>(reinterpret_cast<uintptr_t>(operation.buffer))
                          : operation.key;
  record.address = operation.address;
  abi::SetBytes(record, operation.bytes);
  thread.ucx->early.request = nullptr;
  thread.link = nullptr;
  const Endpoint* endpoint =
      operation.ep != nullptr ? EndpointOf(operation.ep) : operation.endpoint;
  record.endpoint = kHasMask ? IdOfTagMask(operation.tag_mask) : 0;
  if (!kHasMask && endpoint != nullptr) [[likely]] {
    record.endpoint = endpoint->id;
    // Messages may take another lane than the one that an endpoint was set up over.
    if (kKind == OpKind::kSend || endpoint->row->uct_endpoint == 0)
      thread.link = &endpoint->row->uct_endpoint;
  }
  if (cuda::IsDriverLoaded()) MarkScope(thread, operation.buffer, operation.is_list);
}

// `record` is a copy of the scope's. It gets how the call stands, and a request in flight is
// followed. Returns the bytes to count.
template <Op kOp>
[[gnu::always_inline]] inline uint64_t NoteResult(Thread& thread, abi::RingRecord& record,
                                                  const Operation& operation, void* result) {
  constexpr OpKind kKind = InfoOf(kOp).kind;
  const bool is_over =
      result == nullptr || UCS_PTR_IS_ERR(result) || result == thread.ucx->early.request;
  // The nbi forms give no request: only a flush says that they are complete.
  if (!is_over || result == UCS_STATUS_PTR(UCS_INPROGRESS)) {
    record.flags |= kFlagInProgress;
    return thread.scope.size;
  }
  if (kKind == OpKind::kSend) {
    recorder::Store(*thread.send_state, static_cast<abi::SendState>(SendProgress::kDone));
  }
  if (kKind != OpKind::kReceive && result == nullptr) [[likely]]
    return thread.scope.size;
  NoteEndAtOnce(thread, record, result, operation.own_request);
  return record.size & abi::kMostBytes;
}

[[gnu::always_inline]] inline bool IsInFlight(const Thread& thread, void* result) {
  // Between these lie the requests, and outside them the statuses.
  const uintptr_t above_statuses = reinterpret_cast<uintptr_t>(result) - (UCS_INPROGRESS + 1);
  return above_statuses < static_cast<uintptr_t>(UCS_ERR_LAST) - (UCS_INPROGRESS + 1) &&
         __builtin_expect(result != thread.ucx->early.request, 1);
}

template <Op kOp, typename Forward>
[[gnu::noinline]] void* RecordOutermost(Thread& thread, const void* return_address,
                                        const Operation& operation, Forward forward) {
  MakeWayFor(thread, kOp);
  const ScopedOrigin outer(thread, {});
  const Site& site = thread.SiteFor(kOp, return_address);
  PackedCall call(thread, *site.row, &outer);
  abi::RingRecord& shown = call.Begin();
  shown.site = site.id;
  OpenScope<kOp>(thread, shown, operation);
  shown = thread.scope;
  call.EnterAt(shown.time);
  ScopedUnwindGuard guard;
  void* result = forward();
  guard.Dismiss();
  abi::RingRecord record = thread.scope;
  NoteResult<kOp>(thread, record, operation, result);
  if (IsInFlight(thread, result)) Track<InfoOf(kOp).kind>(thread, result, operation.has_callback);
  if (call.Return()) call.LeaveAsUcx(record);
  return result;
}

}  // namespace internal

// For ThreadJustBelowMpi. `forward` returns a ucs_status_ptr_t.
template <Op kOp, typename Forward>
[[gnu::always_inline]] inline void* RecordInner(Thread& thread, const Operation& operation,
                                                Forward forward) {
  internal::OpenScope<kOp>(thread, thread.row->packed_call, operation);
  void* result = forward();
  abi::SiteRow* known = thread.ucx->inner_totals[IdOf(kOp)];
  abi::SiteRow& totals = known != nullptr ? *known : AddInnerTotals(thread, kOp);
  recorder::Add(totals.count, 1);
  if (internal::IsInFlight(thread, result)) {
    thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
      record = thread.scope;
      record.flags |= kFlagInProgress;
    });
    recorder::Add(totals.bytes, thread.scope.size);
    Track<InfoOf(kOp).kind>(thread, result, operation.has_callback);
  } else {
    thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
      record = thread.scope;
      recorder::Add(totals.bytes, internal::NoteResult<kOp>(thread, record, operation, result));
    });
  }
  abi::SetHead(thread.scope, 0);
  return result;
}

// For ThreadFor.
template <Op kOp, typename Forward>
[[gnu::noinline]] void* Record(Thread& thread, const void* return_address, Operation operation,
                               Forward forward) {
  if (!IsNested(thread, &operation))
    return internal::RecordOutermost<kOp>(thread, return_address, operation, forward);
  const ScopedOrigin outer(thread, {});
  return RecordInner<kOp>(thread, operation, forward);
}

}  // namespace uctrace::agent::ucp
