// The wrappers of UCP's put, get, atomic and flush calls.
#include "agent/layers/ucp/key_digest.h"
#include "agent/layers/ucp/wrap.h"

namespace uctrace::agent::ucp {
namespace {

Operation Access(ucp_ep_h ep, const void* buffer, uint64_t bytes, uint64_t remote_addr,
                 ucp_rkey_h rkey) {
  return {ep, buffer, bytes, remote_addr, DigestKey(reinterpret_cast<uintptr_t>(rkey))};
}

uint64_t ElementBytes(const ucp_request_param_t* param) {
  if (param == nullptr || (param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) == 0) return 1;
  const bool contiguous = (param->datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG;
  return contiguous ? param->datatype >> UCP_DATATYPE_SHIFT : 0;
}

uint64_t AccessBytes(size_t count, const ucp_request_param_t* param) {
  return ElementBytes(param) == 0 ? kUnknownBytes : count * ElementBytes(param);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define UCTRACE_PLAIN_ACCESS(name, Buffer)                                                      \
  UCTRACE_EXPORT ucs_status_t name(ucp_ep_h ep, Buffer buffer, size_t length,                   \
                                   uint64_t remote_addr, ucp_rkey_h rkey) {                     \
    return WrapPlain<Op::name, ucs_status_t>(Access(ep, buffer, length, remote_addr, rkey), ep, \
                                             buffer, length, remote_addr, rkey);                \
  }
#define UCTRACE_ACCESSES(form, Buffer)                                                            \
  UCTRACE_PLAIN_ACCESS(form, Buffer)                                                              \
  UCTRACE_PLAIN_ACCESS(form##_nbi, Buffer)                                                        \
  UCTRACE_EXPORT void* form##_nb(ucp_ep_h ep, Buffer buffer, size_t length, uint64_t remote_addr, \
                                 ucp_rkey_h rkey, ucp_send_callback_t cb) {                       \
    return WrapOld<Op::form##_nb, decltype(::form##_nb)>(                                         \
        Access(ep, buffer, length, remote_addr, rkey), cb,                                        \
        [=](auto next, auto used) { return next(ep, buffer, length, remote_addr, rkey, used); }); \
  }                                                                                               \
  UCTRACE_EXPORT void* form##_nbx(ucp_ep_h ep, Buffer buffer, size_t count, uint64_t remote_addr, \
                                  ucp_rkey_h rkey, const ucp_request_param_t* param) {            \
    return WrapNbx<Op::form##_nbx>(                                                               \
        Access(ep, buffer, AccessBytes(count, param), remote_addr, rkey), param, ep, buffer,      \
        count, remote_addr, rkey);                                                                \
  }
UCTRACE_ACCESSES(ucp_put, const void*)
UCTRACE_ACCESSES(ucp_get, void*)

#define UCTRACE_FETCHING_ATOMIC(name, Word)                                                        \
  UCTRACE_EXPORT ucs_status_t name(ucp_ep_h ep, Word value, uint64_t remote_addr, ucp_rkey_h rkey, \
                                   Word* result) {                                                 \
    return WrapPlain<Op::name, ucs_status_t>(Access(ep, nullptr, sizeof value, remote_addr, rkey), \
                                             ep, value, remote_addr, rkey, result);                \
  }
#define UCTRACE_BLOCKING_ATOMICS(bits, Word)                                                       \
  UCTRACE_FETCHING_ATOMIC(ucp_atomic_fadd##bits, Word)                                             \
  UCTRACE_FETCHING_ATOMIC(ucp_atomic_swap##bits, Word)                                             \
  UCTRACE_EXPORT ucs_status_t ucp_atomic_add##bits(ucp_ep_h ep, Word add, uint64_t remote_addr,    \
                                                   ucp_rkey_h rkey) {                              \
    return WrapPlain<Op::ucp_atomic_add##bits, ucs_status_t>(                                      \
        Access(ep, nullptr, sizeof add, remote_addr, rkey), ep, add, remote_addr, rkey);           \
  }                                                                                                \
  UCTRACE_EXPORT ucs_status_t ucp_atomic_cswap##bits(                                              \
      ucp_ep_h ep, Word compare, Word swap, uint64_t remote_addr, ucp_rkey_h rkey, Word* result) { \
    return WrapPlain<Op::ucp_atomic_cswap##bits, ucs_status_t>(                                    \
        Access(ep, nullptr, sizeof swap, remote_addr, rkey), ep, compare, swap, remote_addr, rkey, \
        result);                                                                                   \
  }
UCTRACE_BLOCKING_ATOMICS(32, uint32_t)
UCTRACE_BLOCKING_ATOMICS(64, uint64_t)

#define UCTRACE_FLUSHES(form, Handle, description)                                         \
  UCTRACE_EXPORT ucs_status_t form(Handle handle) {                                        \
    return WrapPlain<Op::form, ucs_status_t>(description, handle);                         \
  }                                                                                        \
  UCTRACE_EXPORT void* form##_nb(Handle handle, unsigned flags, ucp_send_callback_t cb) {  \
    return WrapOld<Op::form##_nb, decltype(::form##_nb)>(                                  \
        description, cb, [=](auto next, auto used) { return next(handle, flags, used); }); \
  }                                                                                        \
  UCTRACE_EXPORT void* form##_nbx(Handle handle, const ucp_request_param_t* param) {       \
    return WrapNbx<Op::form##_nbx>(description, param, handle);                            \
  }
UCTRACE_FLUSHES(ucp_ep_flush, ucp_ep_h, Operation{handle})
UCTRACE_FLUSHES(ucp_worker_flush, ucp_worker_h, Operation{})
// NOLINTEND(bugprone-macro-parentheses)

UCTRACE_EXPORT ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode,
                                            uint64_t value, size_t op_size, uint64_t remote_addr,
                                            ucp_rkey_h rkey) {
  return WrapPlain<Op::ucp_atomic_post, ucs_status_t>(
      Access(ep, nullptr, op_size, remote_addr, rkey), ep, opcode, value, op_size, remote_addr,
      rkey);
}

UCTRACE_EXPORT void* ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                         void* result, size_t op_size, uint64_t remote_addr,
                                         ucp_rkey_h rkey, ucp_send_callback_t cb) {
  return WrapOld<Op::ucp_atomic_fetch_nb, decltype(::ucp_atomic_fetch_nb)>(
      Access(ep, result, op_size, remote_addr, rkey), cb, [=](auto next, auto used) {
        return next(ep, opcode, value, result, op_size, remote_addr, rkey, used);
      });
}

UCTRACE_EXPORT void* ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer,
                                       size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                       const ucp_request_param_t* param) {
  return WrapNbx<Op::ucp_atomic_op_nbx>(
      Access(ep, buffer, AccessBytes(count, param), remote_addr, rkey), param, ep, opcode, buffer,
      count, remote_addr, rkey);
}

}  // namespace uctrace::agent::ucp
