// The three forms of a UCP call, each from its arguments to Record.
#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "agent/layers/ucp/operation.h"

namespace uctrace::agent::ucp {

template <Op kOp, typename Function>
constinit Next<Function> next_of(InfoOf(kOp).name);

template <Op kOp>
constexpr Results ResultsOf() {
  if (kOp == Op::ucp_am_recv_data_nbx) return Results::kLength;
  return InfoOf(kOp).kind == OpKind::kReceive ? Results::kTagInfo : Results::kNothing;
}

// A call that returns a ucs_status_t, UCS_INPROGRESS included, or a ucs_status_ptr_t.
template <Op kOp, typename Result, typename... Arguments>
[[gnu::always_inline]] inline Result WrapPlain(const Operation& operation, Arguments... arguments) {
  auto* next = next_of<kOp, Result(Arguments...)>.Get();
  Thread* thread = ThreadFor(__builtin_return_address(0));
  if constexpr (std::is_pointer_v<Result>) {
    if (next == nullptr) return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
    if (thread == nullptr) return next(arguments...);
    return Record<kOp>(*thread, __builtin_return_address(0), operation,
                       [=] { return next(arguments...); });
  } else {
    if (next == nullptr) return UCS_ERR_UNSUPPORTED;
    if (thread == nullptr) return next(arguments...);
    ucs_status_t status = UCS_OK;
    Record<kOp>(*thread, __builtin_return_address(0), operation, [&] {
      status = next(arguments...);
      const bool followed = status == UCS_INPROGRESS && operation.own_request != nullptr;
      return followed ? operation.own_request : UCS_STATUS_PTR(status);
    });
    return status;
  }
}

// An old form, which takes a callback. `forward` calls the function with the one to use.
template <Op kOp, typename Function, typename Callback, typename Forward>
[[gnu::always_inline]] inline void* WrapOld(
    Operation operation, Callback callback, Forward forward,
    const void* return_address = __builtin_return_address(0)) {
  auto* next = next_of<kOp, Function>.Get();
  if (next == nullptr) return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
  Thread* thread = ThreadFor(return_address);
  if (thread == nullptr) return forward(next, callback);
  const Callback used = CompletionStandIns<ResultsOf<kOp>()>::For(callback);
  operation.has_callback = used != callback;
  return Record<kOp>(*thread, return_address, operation, [=] { return forward(next, used); });
}

// The struct has grown from release to release. It is copied only as far as the mask vouches for,
// and not at all if the mask names a field that this build does not know.
[[gnu::always_inline]] inline bool TryCopy(const ucp_request_param_t& param,
                                           ucp_request_param_t& copy) {
  constexpr uint32_t kNewerFields = 0xffff & ~(2 * UCP_OP_ATTR_FIELD_MEMH - 1);
  constexpr uint32_t kLateFields =
      UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_RECV_INFO | UCP_OP_ATTR_FIELD_MEMH;
  if (!Likely((param.op_attr_mask & (kNewerFields | kLateFields)) == 0)) {
    if ((param.op_attr_mask & kNewerFields) != 0) return false;
    if ((param.op_attr_mask & UCP_OP_ATTR_FIELD_MEMH) != 0) copy.memh = param.memh;
    copy.memory_type = param.memory_type;
    copy.recv_info = param.recv_info;
  }
  memcpy(&copy, &param, offsetof(ucp_request_param_t, memory_type));
  return true;
}

[[gnu::always_inline]] inline bool HasCallback(const ucp_request_param_t& param) {
  return (param.op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) != 0;
}

[[gnu::always_inline]] inline void* OwnRequestOf(const ucp_request_param_t& param) {
  return (param.op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) != 0 ? param.request : nullptr;
}

template <Op kOp, typename... Arguments>
constexpr auto& next_nbx = next_of<kOp, void*(Arguments..., const ucp_request_param_t*)>;

// An nbx form. Its last argument is `param`.
template <Op kOp, typename... Arguments>
[[gnu::always_inline]] inline void* WrapNbxFrom(const void* return_address, Operation operation,
                                                const ucp_request_param_t* param,
                                                Arguments... arguments) {
  auto* next = next_nbx<kOp, Arguments...>.Get();
  if (next == nullptr) return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
  Thread* thread = ThreadFor(return_address);
  if (thread == nullptr || param == nullptr) return next(arguments..., param);
  operation.own_request = OwnRequestOf(*param);
  ucp_request_param_t copy;
  if (HasCallback(*param) && TryCopy(*param, copy)) {
    copy.cb.recv = CompletionStandIns<ResultsOf<kOp>()>::For(param->cb.recv);
    operation.has_callback = copy.cb.recv != param->cb.recv;
    param = &copy;
  }
  return Record<kOp>(*thread, return_address, operation, [=] { return next(arguments..., param); });
}

template <Op kOp, typename... Arguments>
[[gnu::always_inline]] inline void* WrapNbx(const Operation& operation,
                                            const ucp_request_param_t* param,
                                            Arguments... arguments) {
  return WrapNbxFrom<kOp>(__builtin_return_address(0), operation, param, arguments...);
}

}  // namespace uctrace::agent::ucp
