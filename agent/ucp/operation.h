// Recording one UCP call. The wrappers describe it and say how to forward it.
#pragma once

#include <ucp/api/ucp.h>

#include <cstdint>
#include <cstring>

#include "agent/core/call.h"
#include "agent/core/handle_map.h"
#include "agent/core/symbols.h"
#include "agent/cuda/place.h"
#include "agent/ucp/completions.h"
#include "agent/ucp/pending.h"

namespace uctrace::agent::ucp {

struct Endpoint {
  abi::UcpEndpointRow* row = nullptr;
  uint32_t id = 0;
};

struct LayerState {
  bool recording = false;
  Extent libucp;
  Extent agent;
  HandleMap<Endpoint> endpoints;
};
extern constinit LayerState layer;

struct Operation {
  ucp_ep_h ep = nullptr;
  const void* buffer = nullptr;
  uint64_t bytes = 0;
  uint64_t address = 0;  // Or the tag.
  uint32_t key = 0;
  uint64_t extra = 0;
  void* own_request = nullptr;         // If the caller provides the request's memory.
  bool has_callback = false;           // The agent's stand-in is in place.
  const Endpoint* endpoint = nullptr;  // Found from `ep` unless it is given.
  bool is_list = false;                // `buffer` is an array of ucp_dt_iov_t, and not empty.
};

// Null if the call is only to be forwarded. The old forms are built on the new, and UCP calls those
// through the PLT; a call in tail position then seems to come from the agent.
[[gnu::always_inline]] inline Thread* ThreadFor(const void* return_address) {
  Thread* thread = layer.recording ? UcxThread() : nullptr;
  if (thread != nullptr && thread->scope.origin.ucp_op != 0 &&
      (layer.libucp.Contains(return_address) || layer.agent.Contains(return_address))) {
    return nullptr;
  }
  return thread;
}

// Fills in how a call that returned a request stands, and follows the request if it is in flight.
void NoteRequest(Thread& thread, abi::Record& record, const Operation& operation, void* request,
                 bool issued);

// Of a list, the first buffer speaks for all.
void MarkBuffer(Thread& thread, abi::Record& record, const void* buffer, bool is_list);

namespace internal {

template <Op kOp>
[[gnu::always_inline]] inline void Describe(abi::Record& record, Thread& thread,
                                            Operation& operation) {
  if (operation.ep != nullptr) {
    operation.endpoint = layer.endpoints.Find(reinterpret_cast<uintptr_t>(operation.ep));
  }
  record.bytes = operation.bytes;
  record.ucx = {++thread.ucp_calls,
                IdOf(kOp),
                MemoryKind::kHost,
                0,
                operation.endpoint == nullptr ? 0 : operation.endpoint->id,
                operation.key,
                operation.address,
                operation.extra};
  if (cuda::IsDriverLoaded()) [[unlikely]]
    MarkBuffer(thread, record, operation.buffer, operation.is_list);
}

// `issued_before` is Thread::uct_operations as the call began.
template <Op kOp>
[[gnu::always_inline]] inline void NoteResult(Thread& thread, abi::Record& record,
                                              const Operation& operation, void* result,
                                              uint64_t issued_before) {
  constexpr OpKind kKind = InfoOf(kOp).kind;
  thread.reusable_time = 0;
  if constexpr (kKind == OpKind::kSend) {
    recorder::Store(thread.row->send_progress, SendProgress::kDone);
    thread.last_send = nullptr;
  }
  if (result != nullptr) {
    const Operation copy = operation;  // Keeps the original in registers on the quick path.
    NoteRequest(thread, record, copy, result, thread.uct_operations != issued_before);
  } else if constexpr (kKind == OpKind::kReceive && kOp != Op::ucp_am_recv_data_nbx) {
    ucp_tag_recv_info_t info;
    const bool known =
        operation.own_request != nullptr && TryReadReceive(operation.own_request, info);
    record.bytes = known ? info.length : kUnknownBytes;
    if (known) record.ucx.address = info.sender_tag;
  }
}

template <Op kOp, typename Forward>
[[gnu::always_inline]] inline void* ForwardInScope(Thread& thread, abi::Record& record,
                                                   const Operation& operation, Forward forward) {
  const uint64_t issued_before = thread.uct_operations;
  abi::UcpEndpointRow* endpoint = operation.endpoint == nullptr ? nullptr : operation.endpoint->row;
  if (endpoint != nullptr && endpoint->uct_endpoint != 0) endpoint = nullptr;
  thread.early.request = nullptr;
  void* result = nullptr;
  {
    const ScopedUcpScope scope(thread,
                               {{record.site, record.call, record.ucx.ucp, IdOf(kOp)}, endpoint});
    result = forward();
  }
  NoteResult<kOp>(thread, record, operation, result, issued_before);
  return result;
}

template <Op kOp, typename Forward>
[[gnu::noinline]] void* RecordOutermost(Thread& thread, const void* return_address,
                                        Operation operation, Forward forward) {
  Call call(thread, kOp, return_address);
  Describe<kOp>(call.record(), thread, operation);
  call.Enter(&call);
  abi::Record record = call.record();
  ScopedUnwindGuard guard;
  void* result = ForwardInScope<kOp>(thread, record, operation, forward);
  guard.Dismiss();
  if (call.Return()) call.Leave(record.status, [&](abi::Record& left) { left = record; });
  return result;
}

}  // namespace internal

[[gnu::always_inline]] inline abi::SiteRow& InnerTotals(Thread& thread, Op op) {
  abi::SiteRow*& totals = thread.inner_totals[IdOf(op)];
  if (totals == nullptr) [[unlikely]]
    totals = thread.SiteFor(op, nullptr).row;
  return *totals;
}

// `forward` returns a ucs_status_ptr_t.
template <Op kOp, typename Forward>
[[gnu::always_inline]] inline void* Record(Thread& thread, const void* return_address,
                                           Operation operation, Forward forward) {
  abi::Record record;
  if (!IsNested(thread, &record)) {
    return internal::RecordOutermost<kOp>(thread, return_address, operation, forward);
  }
  const bool reused = thread.reusable_time > thread.reuse_above;
  if (!reused) thread.reusable_time = thread.Now();
  record.time = thread.reusable_time;
  record.op = IdOf(kOp);
  record.flags = reused ? kFlagTimeReused : 0;
  record.status = 0;
  record.site = thread.row->call.site;
  record.call = thread.row->call.call;
  internal::Describe<kOp>(record, thread, operation);
  void* result = internal::ForwardInScope<kOp>(thread, record, operation, forward);
  thread.AppendInner(record, InnerTotals(thread, kOp));
  return result;
}

}  // namespace uctrace::agent::ucp
