// The UCP layer's part in a shortcut: see agent/core/shortcut.h.
#pragma once

#include "agent/core/shortcut.h"
#include "agent/ucp/wrap.h"

namespace uctrace::agent::ucp {

// Whether this is the UCP call that the current MPI call's shortcut expects.
[[gnu::always_inline]] inline bool IsExpected(Stage stage, const void* handle, ucp_tag_t tag,
                                              const ucp_request_param_t* param) {
  const Shortcut& taken = *shortcut.taken;
  return shortcut.stage == stage && Likely(taken.ucp_handle == handle) &&
         Likely(taken.record.ucp_tag == tag) &&
         Likely((param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) == 0);
}

// For a call that is not: has the shortcut expect it next time, if it can.
[[gnu::cold]] inline void Expect(Op op, const void* handle, ucp_tag_t tag) {
  const bool sends = InfoOf(op).kind == OpKind::kSend;
  const Endpoint* endpoint =
      sends ? layer.endpoints.Find(reinterpret_cast<uintptr_t>(handle)) : nullptr;
  if (sends && (endpoint == nullptr || endpoint->row->uct_endpoint == 0)) return;
  Shortcut& taken = *shortcut.taken;
  taken.ucp_handle = handle;
  taken.ucp_totals = &InnerTotals(*current_thread, op);
  taken.record.ucp_tag = tag;
  taken.record.ucp_endpoint = sends ? endpoint->id : 0;
}

// Ends an expected call that was not simply over at once. `param` is null in a send.
template <Op kOp>
[[gnu::noinline]] void* FinishOrdinarily(void* result, const ucp_request_param_t* param) {
  Thread* thread = UcxThread();
  if (thread == nullptr) return result;
  const Shortcut& taken = *shortcut.taken;
  // The MPI wrapper's frame starts with the buffer.
  Operation operation{.buffer =
                          thread->frame == 0 ? nullptr : *reinterpret_cast<void**>(thread->frame)};
  if (param == nullptr) {
    operation.endpoint = layer.endpoints.Find(reinterpret_cast<uintptr_t>(taken.ucp_handle));
  } else if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) != 0) {
    operation.own_request = param->request;
  }
  thread->scope = {};
  abi::Record record = taken.record.Ucp();
  if (cuda::IsDriverLoaded()) MarkBuffer(*thread, record, operation.buffer, false);
  internal::NoteResult<kOp>(*thread, record, operation, result, taken.uct_operations);
  thread->AppendInner(record, *taken.ucp_totals);
  return result;
}

template <Op kOp, typename... Arguments>
[[gnu::always_inline]] inline void* TakeShortcut(const ucp_request_param_t* param,
                                                 Arguments... arguments) {
  constexpr bool kSends = InfoOf(kOp).kind == OpKind::kSend;
  shortcut.stage = Stage::kInUcp;
  void* result =
      next_of<kOp, void*(Arguments..., const ucp_request_param_t*)>.Found()(arguments..., param);
  if (result != nullptr || shortcut.stage != (kSends ? Stage::kUctDone : Stage::kInUcp))
      [[unlikely]] {
    return FinishOrdinarily<kOp>(result, kSends ? nullptr : param);
  }
  shortcut.stage = Stage::kUcpDone;
  return nullptr;
}

}  // namespace uctrace::agent::ucp
