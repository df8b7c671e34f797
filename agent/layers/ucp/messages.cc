// The wrappers of UCP's tag, active-message and stream calls.
#include <span>

#include "agent/layers/ucp/wrap.h"

namespace uctrace::agent::ucp {
namespace {

[[gnu::always_inline]] inline bool HasDatatype(const ucp_request_param_t& param) {
  return (param.op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) != 0;
}

// The first step of opening a usual operation's scope: its op, its flags, and the size of `count`
// elements. False if it is not usual.
template <Op kOp>
[[gnu::always_inline]] inline bool TrySizeScope(abi::RingRecord& scope, size_t count,
                                                const ucp_datatype_t* datatype) {
  if (datatype != nullptr) {
    if (!Likely((*datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG)) {
      abi::SetOpAndFlags(scope, RecordedOp(kOp), kFlagTimeReused | abi::kHasUnknownBytes);
      scope.size = 0;
      return VeryLikely(count != 0) && VeryLikely((~*datatype & UCP_DATATYPE_GENERIC) == 0);
    }
    count *= *datatype >> UCP_DATATYPE_SHIFT;
  }
  abi::SetOpAndFlags(scope, RecordedOp(kOp), kFlagTimeReused);
  scope.size = count;
  return VeryLikely(count <= INT32_MAX);
}

Operation Sized(Operation operation, size_t count, ucp_datatype_t datatype) {
  const uint64_t type_class = datatype & UCP_DATATYPE_CLASS_MASK;
  if (type_class == UCP_DATATYPE_CONTIG) {
    operation.bytes = count * (datatype >> UCP_DATATYPE_SHIFT);
    return operation;
  }
  operation.bytes = count == 0 ? 0 : kUnknownBytes;  // Only the program's own callbacks know.
  if (type_class != UCP_DATATYPE_IOV || operation.buffer == nullptr) return operation;
  operation.bytes = 0;
  operation.is_list = count != 0;
  for (const auto& part : std::span(static_cast<const ucp_dt_iov_t*>(operation.buffer), count)) {
    operation.bytes += part.length;
  }
  return operation;
}

Operation Sized(const Operation& operation, size_t count, const ucp_request_param_t* param) {
  return Sized(operation, count,
               param != nullptr && HasDatatype(*param) ? param->datatype : ucp_dt_make_contig(1));
}

// An nbx form that MPI calls for each message. kAny records it in whatever state.
template <Op kOp, auto kAny, typename... Arguments>
[[gnu::always_inline]] inline void* WrapFrequentNbx(Operation operation, size_t count,
                                                    const ucp_request_param_t* param,
                                                    Arguments... arguments) {
  auto& next = next_nbx<kOp, Arguments...>;
  if (Thread* thread = UsualThread()) {
    ucp_request_param_t copy;
    const auto replace_callback = [&]() __attribute__((always_inline)) {
      return TryCopy(*param, copy) &&
             CompletionStandIns<ResultsOf<kOp>()>::TryReplace(copy.cb.recv);
    };
    const auto forward = [&](const ucp_request_param_t* used, bool has_callback)
        __attribute__((always_inline)) {
      void* result = next.Found()(arguments..., used);
      if (TryCloseScope<kOp>(*thread, result, has_callback)) return result;
      if (kOp == Op::ucp_tag_recv_nbx && result == nullptr)
        return CloseArrivedReceive(*thread, OwnRequestOf(*used));
      return CloseAnyScope(*thread, result, has_callback, OwnRequestOf(*used));
    };
    if (HasDatatype(*param) ? TrySizeScope<kOp>(thread->scope, count, &param->datatype)
                            : TrySizeScope<kOp>(thread->scope, count, nullptr)) {
      if (!HasCallback(*param)) {
        if (TryOpenScope<kOp>(*thread, operation)) return forward(param, false);
      } else if (replace_callback() && TryOpenScope<kOp>(*thread, operation)) {
        return forward(&copy, true);
      }
    }
    abi::SetHead(thread->scope, 0);
  } else if (IsUcpsOwnCall(__builtin_return_address(0)) && next.IsFound()) {
    return next.Found()(arguments..., param);
  }
  return kAny(arguments..., param, __builtin_return_address(0));
}

// The same for an old form, whose last argument is `callback`.
template <Op kOp, auto kAny, typename Callback, typename... Arguments>
[[gnu::always_inline]] inline void* WrapFrequentOld(Operation operation, size_t count,
                                                    ucp_datatype_t datatype, Callback callback,
                                                    Arguments... arguments) {
  Thread* thread = UsualThread();
  Callback used = callback;
  if (thread == nullptr || !TrySizeScope<kOp>(thread->scope, count, &datatype) ||
      !CompletionStandIns<ResultsOf<kOp>()>::TryReplace(used) ||
      !TryOpenScope<kOp>(*thread, operation)) {
    if (thread != nullptr) abi::SetHead(thread->scope, 0);
    return kAny(arguments..., callback, __builtin_return_address(0));
  }
  void* result = next_of<kOp, void*(Arguments..., Callback)>.Found()(arguments..., used);
  return TryCloseScope<kOp>(*thread, result, true) ? result
                                                   : CloseAnyScope(*thread, result, true, nullptr);
}

[[gnu::noinline]] void* AnyTagSend(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                   const ucp_request_param_t* param, const void* return_address) {
  return WrapNbxFrom<Op::ucp_tag_send_nbx>(
      return_address, Sized({ep, buffer, 0, tag}, count, param), param, ep, buffer, count, tag);
}

[[gnu::noinline]] void* AnyTagReceive(ucp_worker_h worker, void* buffer, size_t count,
                                      ucp_tag_t tag, ucp_tag_t tag_mask,
                                      const ucp_request_param_t* param,
                                      const void* return_address) {
  return WrapNbxFrom<Op::ucp_tag_recv_nbx>(
      return_address, Sized({nullptr, buffer, 0, tag, 0, tag_mask}, count, param), param, worker,
      buffer, count, tag, tag_mask);
}

template <Op kOp>
[[gnu::noinline]] void* AnyOldTagSend(ucp_ep_h ep, const void* buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb, const void* return_address) {
  return WrapOld<kOp, decltype(::ucp_tag_send_nb)>(
      Sized({ep, buffer, 0, tag}, count, datatype), cb,
      [=](auto next, auto used) { return next(ep, buffer, count, datatype, tag, used); },
      return_address);
}

[[gnu::noinline]] void* AnyOldTagReceive(ucp_worker_h worker, void* buffer, size_t count,
                                         ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                         ucp_tag_recv_callback_t cb, const void* return_address) {
  return WrapOld<Op::ucp_tag_recv_nb, decltype(::ucp_tag_recv_nb)>(
      Sized({nullptr, buffer, 0, tag, 0, tag_mask}, count, datatype), cb,
      [=](auto next, auto used) {
        return next(worker, buffer, count, datatype, tag, tag_mask, used);
      },
      return_address);
}

[[gnu::noinline]] void RecordAnyProbe(const ucp_tag_recv_info_t& found, ucp_tag_t tag_mask,
                                      const void* return_address) {
  Thread* thread = ThreadFor(return_address);
  if (thread == nullptr) return;
  Record<Op::ucp_tag_probe_nb>(*thread, return_address,
                               {nullptr, nullptr, found.length, found.sender_tag, 0, tag_mask},
                               []() -> void* { return nullptr; });
}

}  // namespace

UCTRACE_EXPORT void* ucp_tag_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_t tag,
                                     ucp_send_callback_t cb) {
  return WrapFrequentOld<Op::ucp_tag_send_nb, AnyOldTagSend<Op::ucp_tag_send_nb>>(
      {ep, buffer, 0, tag}, count, datatype, cb, ep, buffer, count, datatype, tag);
}

UCTRACE_EXPORT void* ucp_tag_send_sync_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                          ucp_datatype_t datatype, ucp_tag_t tag,
                                          ucp_send_callback_t cb) {
  return AnyOldTagSend<Op::ucp_tag_send_sync_nb>(ep, buffer, count, datatype, tag, cb,
                                                 __builtin_return_address(0));
}

UCTRACE_EXPORT void* ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                      const ucp_request_param_t* param) {
  return WrapFrequentNbx<Op::ucp_tag_send_nbx, AnyTagSend>({ep, buffer, 0, tag}, count, param, ep,
                                                           buffer, count, tag);
}

UCTRACE_EXPORT void* ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                           ucp_tag_t tag, const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_tag_send_sync_nbx>(Sized({ep, buffer, 0, tag}, count, param), param, ep,
                                            buffer, count, tag);
}

UCTRACE_EXPORT ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void* buffer, size_t count,
                                             ucp_datatype_t datatype, ucp_tag_t tag, void* req) {
  return WrapPlain<Op::ucp_tag_send_nbr, ucs_status_t>(
      Sized({ep, buffer, 0, tag, 0, 0, req}, count, datatype), ep, buffer, count, datatype, tag,
      req);
}

UCTRACE_EXPORT void* ucp_tag_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                     ucp_tag_recv_callback_t cb) {
  return WrapFrequentOld<Op::ucp_tag_recv_nb, AnyOldTagReceive>(
      {nullptr, buffer, 0, tag, 0, tag_mask}, count, datatype, cb, worker, buffer, count, datatype,
      tag, tag_mask);
}

UCTRACE_EXPORT ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void* buffer, size_t count,
                                             ucp_datatype_t datatype, ucp_tag_t tag,
                                             ucp_tag_t tag_mask, void* req) {
  auto* next = next_of<Op::ucp_tag_recv_nbr, decltype(::ucp_tag_recv_nbr)>.Get();
  if (next == nullptr) return UCS_ERR_UNSUPPORTED;
  Thread* thread = ThreadFor(__builtin_return_address(0));
  ucs_status_t status = UCS_OK;
  // Here UCS_OK means only that the receive is posted.
  const auto forward = [&] {
    status = next(worker, buffer, count, datatype, tag, tag_mask, req);
    return status == UCS_OK ? req : UCS_STATUS_PTR(status);
  };
  if (thread == nullptr) {
    forward();
  } else {
    Record<Op::ucp_tag_recv_nbr>(*thread, __builtin_return_address(0),
                                 Sized({nullptr, buffer, 0, tag, 0, tag_mask}, count, datatype),
                                 forward);
  }
  return status;
}

UCTRACE_EXPORT void* ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                      ucp_tag_t tag, ucp_tag_t tag_mask,
                                      const ucp_request_param_t* param) {
  return WrapFrequentNbx<Op::ucp_tag_recv_nbx, AnyTagReceive>(
      {nullptr, buffer, 0, tag, 0, tag_mask}, count, param, worker, buffer, count, tag, tag_mask);
}

UCTRACE_EXPORT void* ucp_tag_msg_recv_nb(ucp_worker_h worker, void* buffer, size_t count,
                                         ucp_datatype_t datatype, ucp_tag_message_h message,
                                         ucp_tag_recv_callback_t cb) {
  return WrapOld<Op::ucp_tag_msg_recv_nb, decltype(::ucp_tag_msg_recv_nb)>(
      Sized({nullptr, buffer}, count, datatype), cb,
      [=](auto next, auto used) { return next(worker, buffer, count, datatype, message, used); });
}

UCTRACE_EXPORT void* ucp_tag_msg_recv_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                          ucp_tag_message_h message,
                                          const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_tag_msg_recv_nbx>(Sized({nullptr, buffer}, count, param), param, worker,
                                           buffer, count, message);
}

// Programs spin on it, so only a probe that finds a message is recorded, after the fact.
UCTRACE_EXPORT ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag,
                                                  ucp_tag_t tag_mask, int remove,
                                                  ucp_tag_recv_info_t* info) {
  auto* next = next_of<Op::ucp_tag_probe_nb, decltype(::ucp_tag_probe_nb)>.Get();
  if (next == nullptr) return nullptr;
  ucp_tag_message_h message = next(worker, tag, tag_mask, remove, info);
  if (message == nullptr) [[likely]]
    return message;
  if (Thread* thread = UsualThread()) {
    constexpr Op kOp = Op::ucp_tag_probe_nb;
    if (TrySizeScope<kOp>(thread->scope, info->length, nullptr) &&
        TryOpenScope<kOp>(*thread, {.address = info->sender_tag, .tag_mask = tag_mask})) {
      CloseScope(*thread, kOp);
      return message;
    }
    abi::SetHead(thread->scope, 0);
  }
  RecordAnyProbe(*info, tag_mask, __builtin_return_address(0));
  return message;
}

UCTRACE_EXPORT void* ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void* buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb,
                                    unsigned flags) {
  return WrapOld<Op::ucp_am_send_nb, decltype(::ucp_am_send_nb)>(
      Sized({ep, buffer, 0, 0, id}, count, datatype), cb,
      [=](auto next, auto used) { return next(ep, id, buffer, count, datatype, used, flags); });
}

UCTRACE_EXPORT void* ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header,
                                     size_t header_length, const void* buffer, size_t count,
                                     const ucp_request_param_t* param) {
  Operation operation = Sized({ep, buffer, 0, 0, id}, count, param);
  if (operation.bytes != kUnknownBytes) operation.bytes += header_length;
  return WrapNbx<Op::ucp_am_send_nbx>(operation, param, ep, id, header, header_length, buffer,
                                      count);
}

UCTRACE_EXPORT void* ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer,
                                          size_t count, const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_am_recv_data_nbx>(Sized({nullptr, buffer}, count, param), param, worker,
                                           data_desc, buffer, count);
}

UCTRACE_EXPORT void* ucp_stream_send_nb(ucp_ep_h ep, const void* buffer, size_t count,
                                        ucp_datatype_t datatype, ucp_send_callback_t cb,
                                        unsigned flags) {
  return WrapOld<Op::ucp_stream_send_nb, decltype(::ucp_stream_send_nb)>(
      Sized({ep, buffer}, count, datatype), cb,
      [=](auto next, auto used) { return next(ep, buffer, count, datatype, used, flags); });
}

UCTRACE_EXPORT void* ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                         const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_stream_send_nbx>(Sized({ep, buffer}, count, param), param, ep, buffer,
                                          count);
}

}  // namespace uctrace::agent::ucp
