// The replacements for an interface's data operations.
#include <span>

#include "agent/layers/ucp/key_digest.h"
#include "agent/layers/ucp/ucx_library.h"
#include "agent/layers/ucp/wire.h"
#include "agent/layers/uct/transfer.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::uct {
namespace {

using Ops = uct_iface_ops_t;

uint64_t BytesOf(const uct_iov_t* iov, size_t count) {
  uint64_t bytes = 0;
  for (const uct_iov_t& part : std::span(iov, count)) bytes += part.length * part.count;
  return bytes;
}

const void* FirstOf(const uct_iov_t* iov, size_t count) {
  return count == 0 ? nullptr : iov->buffer;
}

Clues ClueOfReceive(uint64_t address) { return {.kind = abi::kClueOfReceive, .value = address}; }

// The first word of a short message travels as its header.
Clues CluesOfShort(uint8_t id, uint64_t header, const void* payload, unsigned length) {
  const auto word = [&](size_t offset) {
    return ucp::wire::WordAt(payload, length, offset - sizeof header);
  };
  if (id == ucp::wire::kReadyToReceive) return ClueOfReceive(word(ucp::wire::kReceiveBufferOffset));
  const uint64_t value = id == ucp::wire::kReadyToSend ? word(ucp::wire::kSendSizeOffset)
                                                       : reinterpret_cast<uintptr_t>(payload);
  return {.kind = abi::kClueOfSend, .value = value, .tag = header};
}

// A put within the process copies a message to its GPU.
Clues CluesOfPut(const Endpoint& endpoint, uint64_t address, Clues clues) {
  if (endpoint.interface->reach != Reach::kOwnGpu) return clues;
  return {clues.completion, clues.pack_argument, abi::kClueOfReceive, address};
}

// An operation without a completion.
template <Op kOp, auto kOperation, typename... Arguments>
[[gnu::always_inline]] inline auto Plain(const Transfer& transfer, const Clues& clues, uct_ep_h ep,
                                         Arguments... arguments) {
  Endpoint& endpoint = EndpointOf(ep);
  return Issue<kOp>(
      endpoint, transfer,
      InfoOf(kOp).kind == OpKind::kPut ? CluesOfPut(endpoint, transfer.address, clues) : clues,
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::RingRecord& /*record*/) {
        return (ops.*kOperation)(ep, arguments...);
      });
}

// An operation whose last argument is `clues.completion`.
template <Op kOp, auto kOperation, typename... Arguments>
[[gnu::always_inline]] inline auto Completing(const Transfer& transfer, const Clues& clues,
                                              uct_ep_h ep, Arguments... arguments) {
  Endpoint& endpoint = EndpointOf(ep);
  return Issue<kOp>(
      endpoint, transfer,
      InfoOf(kOp).kind == OpKind::kPut ? CluesOfPut(endpoint, transfer.address, clues) : clues,
      [=](const Ops& ops, uct_completion_t* completion, abi::RingRecord& /*record*/) {
        return (ops.*kOperation)(ep, arguments..., completion);
      });
}

ucs_status_t PutShort(uct_ep_h ep, const void* buffer, unsigned length, uint64_t address,
                      uct_rkey_t key) {
  return Plain<Op::uct_ep_put_short, &Ops::ep_put_short>({length, address, DigestKey(key), buffer},
                                                         {}, ep, buffer, length, address, key);
}

ssize_t PutBcopy(uct_ep_h ep, uct_pack_callback_t pack, void* argument, uint64_t address,
                 uct_rkey_t key) {
  return Plain<Op::uct_ep_put_bcopy, &Ops::ep_put_bcopy>(
      {0, address, DigestKey(key)}, {.pack_argument = argument}, ep, pack, argument, address, key);
}

ucs_status_t PutZcopy(uct_ep_h ep, const uct_iov_t* iov, size_t count, uint64_t address,
                      uct_rkey_t key, uct_completion_t* completion) {
  return Completing<Op::uct_ep_put_zcopy, &Ops::ep_put_zcopy>(
      {BytesOf(iov, count), address, DigestKey(key), FirstOf(iov, count)}, {completion}, ep, iov,
      count, address, key);
}

ucs_status_t GetShort(uct_ep_h ep, void* buffer, unsigned length, uint64_t address,
                      uct_rkey_t key) {
  return Plain<Op::uct_ep_get_short, &Ops::ep_get_short>({length, address, DigestKey(key), buffer},
                                                         {}, ep, buffer, length, address, key);
}

ucs_status_t GetBcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void* argument, size_t length,
                      uint64_t address, uct_rkey_t key, uct_completion_t* completion) {
  return Completing<Op::uct_ep_get_bcopy, &Ops::ep_get_bcopy>(
      {length, address, DigestKey(key)}, {completion}, ep, unpack, argument, length, address, key);
}

ucs_status_t GetZcopy(uct_ep_h ep, const uct_iov_t* iov, size_t count, uint64_t address,
                      uct_rkey_t key, uct_completion_t* completion) {
  return Completing<Op::uct_ep_get_zcopy, &Ops::ep_get_zcopy>(
      {BytesOf(iov, count), address, DigestKey(key), FirstOf(iov, count)},
      {completion, nullptr, abi::kClueOfReceive, reinterpret_cast<uintptr_t>(FirstOf(iov, count))},
      ep, iov, count, address, key);
}

[[gnu::noinline]] ucs_status_t AnyAmShort(uct_ep_h ep, uint8_t id, uint64_t header,
                                          const void* payload, unsigned length) {
  if (Thread* thread = current_thread;
      thread != nullptr && ucp::StateOf(*thread).forwarding == ep) {
    ucp::StateOf(*thread).forwarding = nullptr;
    return InterfaceOf(ep->iface).ops.ep_am_short(ep, id, header, payload, length);
  }
  return Plain<Op::uct_ep_am_short, &Ops::ep_am_short>({sizeof header + length, 0, id, payload},
                                                       CluesOfShort(id, header, payload, length),
                                                       ep, id, header, payload, length);
}

ucs_status_t AmShort(uct_ep_h ep, uint8_t id, uint64_t header, const void* payload,
                     unsigned length) {
  return IssueFrequent<Op::uct_ep_am_short, &Ops::ep_am_short, AnyAmShort>(
      {sizeof header + length, 0, id}, ep, id, header, payload, length);
}

// Some transports implement it by calling their own am_short through the table.
ucs_status_t AmShortIov(uct_ep_h ep, uint8_t id, const uct_iov_t* iov, size_t count) {
  return Issue<Op::uct_ep_am_short_iov>(
      EndpointOf(ep), {BytesOf(iov, count), 0, id, FirstOf(iov, count)}, {},
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::RingRecord& /*record*/) {
        Thread* thread = current_thread;
        if (thread != nullptr) {
          ucp::StateOf(*thread).forwarding = ep;
          thread->reusable_time = 0;  // So that AmShort leaves it to AnyAmShort.
        }
        const ucs_status_t status = ops.ep_am_short_iov(ep, id, iov, count);
        if (thread != nullptr) ucp::StateOf(*thread).forwarding = nullptr;
        return status;
      });
}

// The receiver's answer to a rendezvous names its buffer only in the packet.
struct ReadyToReceive {
  uct_pack_callback_t pack;
  void* argument;
  uint64_t buffer;
};

size_t PackAndReadBuffer(void* packet, void* context) {
  auto& ready = *static_cast<ReadyToReceive*>(context);
  const size_t size = ready.pack(packet, ready.argument);
  ready.buffer = ucp::wire::WordAt(packet, size, ucp::wire::kReceiveBufferOffset);
  return size;
}

[[gnu::noinline]] ssize_t AnyAmBcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack,
                                     void* argument, unsigned flags) {
  return Issue<Op::uct_ep_am_bcopy>(
      EndpointOf(ep), {0, 0, id}, {.pack_argument = argument},
      [=](const Ops& ops, uct_completion_t* /*none*/,
          abi::RingRecord& record) __attribute__((always_inline)) {
        if (id != ucp::wire::kReadyToReceive || (record.flags & kFlagOriginUnknown) == 0) [[likely]]
          return ops.ep_am_bcopy(ep, id, pack, argument, flags);
        ReadyToReceive ready{pack, argument};
        const ssize_t size = ops.ep_am_bcopy(ep, id, PackAndReadBuffer, &ready, flags);
        record.flags |= abi::kClueOfReceive;
        record.ucp = static_cast<uint32_t>(ready.buffer);
        return size;
      });
}

ssize_t AmBcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void* argument, unsigned flags) {
  return IssueFrequent<Op::uct_ep_am_bcopy, &Ops::ep_am_bcopy, AnyAmBcopy>({0, 0, id}, ep, id, pack,
                                                                           argument, flags);
}

ucs_status_t AmZcopy(uct_ep_h ep, uint8_t id, const void* header, unsigned header_length,
                     const uct_iov_t* iov, size_t count, unsigned flags,
                     uct_completion_t* completion) {
  return Completing<Op::uct_ep_am_zcopy, &Ops::ep_am_zcopy>(
      {header_length + BytesOf(iov, count), 0, id, FirstOf(iov, count)}, {completion}, ep, id,
      header, header_length, iov, count, flags);
}

template <Op kOp, auto kOperation, typename Word>
ucs_status_t CompareAndSwap(uct_ep_h ep, Word compare, Word swap, uint64_t address, uct_rkey_t key,
                            Word* result, uct_completion_t* completion) {
  return Completing<kOp, kOperation>({sizeof swap, address, DigestKey(key), result}, {completion},
                                     ep, compare, swap, address, key, result);
}

template <Op kOp, auto kOperation, typename Word>
ucs_status_t Post(uct_ep_h ep, unsigned opcode, Word value, uint64_t address, uct_rkey_t key) {
  return Plain<kOp, kOperation>({sizeof value, address, DigestKey(key)}, {}, ep, opcode, value,
                                address, key);
}

template <Op kOp, auto kOperation, typename Word>
ucs_status_t Fetch(uct_ep_h ep, unsigned opcode, Word value, Word* result, uint64_t address,
                   uct_rkey_t key, uct_completion_t* completion) {
  return Completing<kOp, kOperation>({sizeof value, address, DigestKey(key), result}, {completion},
                                     ep, opcode, value, result, address, key);
}

ucs_status_t TagShort(uct_ep_h ep, uct_tag_t tag, const void* data, size_t length) {
  return Plain<Op::uct_ep_tag_eager_short, &Ops::ep_tag_eager_short>(
      {length, tag, 0, data},
      {.kind = abi::kClueOfSend, .value = reinterpret_cast<uintptr_t>(data), .tag = tag}, ep, tag,
      data, length);
}

ssize_t TagBcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate, uct_pack_callback_t pack,
                 void* argument, unsigned flags) {
  return Plain<Op::uct_ep_tag_eager_bcopy, &Ops::ep_tag_eager_bcopy>(
      {0, tag}, {.pack_argument = argument}, ep, tag, immediate, pack, argument, flags);
}

ucs_status_t TagZcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate, const uct_iov_t* iov,
                      size_t count, unsigned flags, uct_completion_t* completion) {
  return Completing<Op::uct_ep_tag_eager_zcopy, &Ops::ep_tag_eager_zcopy>(
      {BytesOf(iov, count), tag, 0, FirstOf(iov, count)}, {completion}, ep, tag, immediate, iov,
      count, flags);
}

void* TagRendezvous(uct_ep_h ep, uct_tag_t tag, const void* header, unsigned header_length,
                    const uct_iov_t* iov, size_t count, unsigned flags,
                    uct_completion_t* completion) {
  return Issue<Op::uct_ep_tag_rndv_zcopy>(
      EndpointOf(ep), {BytesOf(iov, count), tag, 0, FirstOf(iov, count)}, {completion},
      [=](const Ops& ops, uct_completion_t* used, abi::RingRecord& /*record*/) {
        void* handle =
            ops.ep_tag_rndv_zcopy(ep, tag, header, header_length, iov, count, flags, used);
        NoteRendezvous(used, ep, handle);
        return handle;
      });
}

ucs_status_t CancelRendezvous(uct_ep_h ep, void* handle) {
  const ucs_status_t status = InterfaceOf(ep->iface).ops.ep_tag_rndv_cancel(ep, handle);
  if (status == UCS_OK) NoteRendezvousCancelled(ep, handle);
  return status;
}

ucs_status_t TagRequest(uct_ep_h ep, uct_tag_t tag, const void* header, unsigned header_length,
                        unsigned flags) {
  return Plain<Op::uct_ep_tag_rndv_request, &Ops::ep_tag_rndv_request>(
      {header_length, tag}, {}, ep, tag, header, header_length, flags);
}

// Its completion is that of the UCP receive.
ucs_status_t TagReceive(uct_iface_h iface, uct_tag_t tag, uct_tag_t mask, const uct_iov_t* iov,
                        size_t count, uct_tag_context_t* context) {
  return Issue<Op::uct_iface_tag_recv_zcopy>(
      InterfaceOf(iface).others, {BytesOf(iov, count), tag, 0, FirstOf(iov, count)}, {},
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::RingRecord& /*record*/) {
        return ops.iface_tag_recv_zcopy(iface, tag, mask, iov, count, context);
      });
}

}  // namespace

// Since UCX 1.22. It bypasses the interface's table.
UCTRACE_EXPORT ucs_status_t uct_ep_put_sgl_zcopy(uct_ep_h ep, void* const* buffers,
                                                 const size_t* lengths, const void* memory_handles,
                                                 const uint64_t* addresses, const uct_rkey_t* keys,
                                                 const size_t* repeats, const size_t* strides,
                                                 size_t count, uct_completion_t* completion) {
  static constinit Next<decltype(uct_ep_put_sgl_zcopy)> next("uct_ep_put_sgl_zcopy");
  if (next.Get() == nullptr) return UCS_ERR_UNSUPPORTED;
  const auto forward = [=](uct_completion_t* used) {
    return next.Get()(ep, buffers, lengths, memory_handles, addresses, keys, repeats, strides,
                      count, used);
  };
  const bool is_patched = interfaces.Find(reinterpret_cast<uintptr_t>(ep->iface)) != nullptr;
  if (!is_patched || count == 0 || IsUcxNewerThanChecked()) return forward(completion);
  uint64_t bytes = 0;
  for (size_t i = 0; i < count; ++i) bytes += lengths[i] * (repeats != nullptr ? repeats[i] : 1);
  return Issue<Op::uct_ep_put_sgl_zcopy>(
      EndpointOf(ep), {bytes, addresses[0], DigestKey(keys[0]), buffers[0]}, {completion},
      [=](const Ops& /*ops*/, uct_completion_t* used, abi::RingRecord& /*record*/) {
        return forward(used);
      });
}

void PatchDataOperations(uct_iface_ops_t& ops) {
  Patch(ops.ep_put_short, PutShort);
  Patch(ops.ep_put_bcopy, PutBcopy);
  Patch(ops.ep_put_zcopy, PutZcopy);
  Patch(ops.ep_get_short, GetShort);
  Patch(ops.ep_get_bcopy, GetBcopy);
  Patch(ops.ep_get_zcopy, GetZcopy);
  Patch(ops.ep_am_short, AmShort);
  Patch(ops.ep_am_short_iov, AmShortIov);
  Patch(ops.ep_am_bcopy, AmBcopy);
  Patch(ops.ep_am_zcopy, AmZcopy);
  Patch(ops.ep_atomic_cswap64,
        CompareAndSwap<Op::uct_ep_atomic_cswap64, &Ops::ep_atomic_cswap64, uint64_t>);
  Patch(ops.ep_atomic_cswap32,
        CompareAndSwap<Op::uct_ep_atomic_cswap32, &Ops::ep_atomic_cswap32, uint32_t>);
  Patch(ops.ep_atomic32_post, Post<Op::uct_ep_atomic32_post, &Ops::ep_atomic32_post, uint32_t>);
  Patch(ops.ep_atomic64_post, Post<Op::uct_ep_atomic64_post, &Ops::ep_atomic64_post, uint64_t>);
  Patch(ops.ep_atomic32_fetch, Fetch<Op::uct_ep_atomic32_fetch, &Ops::ep_atomic32_fetch, uint32_t>);
  Patch(ops.ep_atomic64_fetch, Fetch<Op::uct_ep_atomic64_fetch, &Ops::ep_atomic64_fetch, uint64_t>);
  Patch(ops.ep_tag_eager_short, TagShort);
  Patch(ops.ep_tag_eager_bcopy, TagBcopy);
  Patch(ops.ep_tag_eager_zcopy, TagZcopy);
  Patch(ops.ep_tag_rndv_zcopy, TagRendezvous);
  Patch(ops.ep_tag_rndv_cancel, CancelRendezvous);
  Patch(ops.ep_tag_rndv_request, TagRequest);
  Patch(ops.iface_tag_recv_zcopy, TagReceive);
}

}  // namespace uctrace::agent::uct
