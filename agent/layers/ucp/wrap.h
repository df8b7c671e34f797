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
[[gnu::always_inline]] inline void* WrapOld(Operation operation, Callback callback,
                                            Forward forward) {
  auto* next = next_of<kOp, Function>.Get();
  if (next == nullptr) return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
  Thread* thread = ThreadFor(__builtin_return_address(0));
  if (thread == nullptr) return forward(next, callback);
  const Callback used = CompletionStandIns<ResultsOf<kOp>()>::For(callback);
  operation.has_callback = used != callback;
  return Record<kOp>(*thread, __builtin_return_address(0), operation,
                     [=] { return forward(next, used); });
}

// The struct has grown from release to release. It is copied only as far as the mask vouches for,
// and not at all if the mask names a field that this build does not know.
template <Results kResults>
[[gnu::always_inline]] inline bool TryReplaceCallback(const ucp_request_param_t& param,
                                                      ucp_request_param_t& copy) {
  constexpr uint32_t kNewerFields = 0xffff & ~(2 * UCP_OP_ATTR_FIELD_MEMH - 1);
  if ((param.op_attr_mask & kNewerFields) != 0) return false;
  memcpy(&copy, &param, offsetof(ucp_request_param_t, memh));
  if ((param.op_attr_mask & UCP_OP_ATTR_FIELD_MEMH) != 0) copy.memh = param.memh;
  copy.cb.recv = CompletionStandIns<kResults>::For(param.cb.recv);
  return copy.cb.recv != param.cb.recv;
}

namespace internal {

// `record` takes the operation and what forwards it.
template <Op kOp, typename Next, typename Recorder, typename... Arguments>
[[gnu::always_inline]] inline void* RecordNbx(Recorder record, Operation operation, Next* next,
                                              const ucp_request_param_t* param,
                                              Arguments... arguments) {
  if (InfoOf(kOp).kind == OpKind::kReceive &&
      (param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) != 0)
    operation.own_request = param->request;
  ucp_request_param_t copy;
  if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) != 0 &&
      TryReplaceCallback<ResultsOf<kOp>()>(*param, copy)) {
    operation.has_callback = true;
    param = &copy;
  }
  return record(operation, [=] { return next(arguments..., param); });
}

}  // namespace internal

template <Op kOp, typename... Arguments>
constexpr auto& next_nbx = next_of<kOp, void*(Arguments..., const ucp_request_param_t*)>;

// An nbx form. Its last argument is `param`.
template <Op kOp, typename... Arguments>
[[gnu::always_inline]] inline void* WrapNbxFrom(const void* return_address,
                                                const Operation& operation,
                                                const ucp_request_param_t* param,
                                                Arguments... arguments) {
  auto* next = next_nbx<kOp, Arguments...>.Get();
  if (next == nullptr) return UCS_STATUS_PTR(UCS_ERR_UNSUPPORTED);
  Thread* thread = ThreadFor(return_address);
  if (thread == nullptr || param == nullptr) return next(arguments..., param);
  return internal::RecordNbx<kOp>(
      [&](const Operation& whole, auto forward) {
        return Record<kOp>(*thread, return_address, whole, forward);
      },
      operation, next, param, arguments...);
}

template <Op kOp, typename... Arguments>
[[gnu::always_inline]] inline void* WrapNbx(const Operation& operation,
                                            const ucp_request_param_t* param,
                                            Arguments... arguments) {
  return WrapNbxFrom<kOp>(__builtin_return_address(0), operation, param, arguments...);
}

template <Op kOp, typename Describe, typename... Arguments>
[[gnu::noinline]] void* WrapNbxApart(Arguments... arguments, const ucp_request_param_t* param,
                                     const void* return_address) {
  return WrapNbxFrom<kOp>(return_address, Describe()(arguments..., param), param, arguments...);
}

// The same for those that MPI makes for each message. A Describe takes the call's arguments, and
// returns its Operation.
template <Op kOp, typename Describe, typename... Arguments>
[[gnu::always_inline]] inline void* WrapFrequentNbx(Describe describe,
                                                    const ucp_request_param_t* param,
                                                    Arguments... arguments) {
  auto& next = next_nbx<kOp, Arguments...>;
  Thread* thread = ThreadJustBelowMpi();
  if (thread == nullptr || param == nullptr || !next.IsFound()) [[unlikely]] {
    return WrapNbxApart<kOp, Describe, Arguments...>(arguments..., param,
                                                     __builtin_return_address(0));
  }
  return internal::RecordNbx<kOp>(
      [thread](const Operation& whole, auto forward)
          __attribute__((always_inline)) { return RecordInner<kOp>(*thread, whole, forward); },
      describe(arguments..., param), next.Found(), param, arguments...);
}

}  // namespace uctrace::agent::ucp
