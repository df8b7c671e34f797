// The wrappers of UCP's tag, active-message and stream calls.
#include <span>

#include "agent/layers/ucp/wrap.h"

namespace uctrace::agent::ucp {
namespace {

[[gnu::cold, gnu::noinline]] uint64_t BytesOfOther(const void* buffer, size_t count,
                                                   ucp_datatype_t datatype) {
  if ((datatype & UCP_DATATYPE_CLASS_MASK) != UCP_DATATYPE_IOV || buffer == nullptr) {
    return count == 0 ? 0 : kUnknownBytes;  // Only the program's own callbacks know.
  }
  uint64_t bytes = 0;
  for (const auto& part : std::span(static_cast<const ucp_dt_iov_t*>(buffer), count)) {
    bytes += part.length;
  }
  return bytes;
}

// Adds the size of `count` elements of its buffer to an operation.
[[gnu::always_inline]] inline Operation Sized(Operation operation, size_t count,
                                              ucp_datatype_t datatype) {
  const uint64_t type_class = datatype & UCP_DATATYPE_CLASS_MASK;
  if (type_class == UCP_DATATYPE_CONTIG) [[likely]] {
    operation.bytes = count * (datatype >> UCP_DATATYPE_SHIFT);
  } else {
    operation.bytes = BytesOfOther(operation.buffer, count, datatype);
    operation.is_list = type_class == UCP_DATATYPE_IOV && operation.buffer != nullptr && count != 0;
  }
  return operation;
}

[[gnu::always_inline]] inline Operation Sized(const Operation& operation, size_t count,
                                              const ucp_request_param_t* param) {
  const bool typed = param != nullptr && (param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) != 0;
  return Sized(operation, count, typed ? param->datatype : ucp_dt_make_contig(1));
}

struct TagSend {
  [[gnu::always_inline]] Operation operator()(ucp_ep_h ep, const void* buffer, size_t count,
                                              ucp_tag_t tag,
                                              const ucp_request_param_t* param) const {
    return Sized({ep, buffer, 0, tag}, count, param);
  }
};

struct TagReceive {
  [[gnu::always_inline]] Operation operator()(ucp_worker_h /*worker*/, void* buffer, size_t count,
                                              ucp_tag_t tag, ucp_tag_t tag_mask,
                                              const ucp_request_param_t* param) const {
    return Sized({nullptr, buffer, 0, tag, 0, tag_mask}, count, param);
  }
};

[[gnu::noinline]] void RecordProbe(const ucp_tag_recv_info_t& found, ucp_tag_t tag_mask,
                                   const void* return_address) {
  Thread* thread = ThreadFor(return_address);
  if (thread == nullptr) return;
  thread->reusable_time = 0;
  Record<Op::ucp_tag_probe_nb>(*thread, return_address,
                               {nullptr, nullptr, found.length, found.sender_tag, 0, tag_mask},
                               []() -> void* { return nullptr; });
}

}  // namespace

#define UCTRACE_OLD_TAG_SEND(name)                                                            \
  UCTRACE_EXPORT void* name(ucp_ep_h ep, const void* buffer, size_t count,                    \
                            ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb) { \
    return WrapOld<Op::name, decltype(::name)>(                                               \
        Sized({ep, buffer, 0, tag}, count, datatype), cb,                                     \
        [=](auto next, auto used) { return next(ep, buffer, count, datatype, tag, used); });  \
  }
UCTRACE_OLD_TAG_SEND(ucp_tag_send_nb)
UCTRACE_OLD_TAG_SEND(ucp_tag_send_sync_nb)

UCTRACE_EXPORT void* ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                      const ucp_request_param_t* param) {
  return WrapFrequentNbx<Op::ucp_tag_send_nbx>(TagSend(), param, ep, buffer, count, tag);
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
  return WrapOld<Op::ucp_tag_recv_nb, decltype(::ucp_tag_recv_nb)>(
      Sized({nullptr, buffer, 0, tag, 0, tag_mask}, count, datatype), cb,
      [=](auto next, auto used) {
        return next(worker, buffer, count, datatype, tag, tag_mask, used);
      });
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
  return WrapFrequentNbx<Op::ucp_tag_recv_nbx>(TagReceive(), param, worker, buffer, count, tag,
                                               tag_mask);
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
  RecordProbe(*info, tag_mask, __builtin_return_address(0));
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
