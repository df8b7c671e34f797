// The replacements for an interface's data operations.
#include <span>

#include "agent/core/key_digest.h"
#include "agent/ucp/wire.h"
#include "agent/uct/shortcuts.h"
#include "agent/uct/transfer.h"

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

// An operation without a completion.
template <Op kOp, auto kOperation, typename... Arguments>
[[gnu::always_inline]] inline auto Plain(const Transfer& transfer, const Clues& clues, uct_ep_h ep,
                                         Arguments... arguments) {
  return Issue<kOp>(EndpointOf(ep), transfer, clues,
                    [=](const Ops& ops, uct_completion_t* /*none*/, abi::Record& /*record*/) {
                      return (ops.*kOperation)(ep, arguments...);
                    });
}

// An operation whose last argument is `clues.completion`.
template <Op kOp, auto kOperation, typename... Arguments>
[[gnu::always_inline]] inline auto Completing(const Transfer& transfer, const Clues& clues,
                                              uct_ep_h ep, Arguments... arguments) {
  return Issue<kOp>(EndpointOf(ep), transfer, clues,
                    [=](const Ops& ops, uct_completion_t* completion, abi::Record& /*record*/) {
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
      {.completion = completion, .landing = count == 1 ? iov->buffer : nullptr}, ep, iov, count,
      address, key);
}

[[gnu::noinline]] ucs_status_t AmShortOrdinarily(uct_ep_h ep, uint8_t id, uint64_t header,
                                                 const void* payload, unsigned length) {
  if (shortcut.stage == Stage::kInUcp) [[unlikely]]
    Expect(ep, id);
  if (Thread* thread = current_thread; thread != nullptr && thread->forwarding == ep) [[unlikely]] {
    thread->forwarding = nullptr;
    return EndpointOf(ep).interface->ops.ep_am_short(ep, id, header, payload, length);
  }
  return Plain<Op::uct_ep_am_short, &Ops::ep_am_short>(
      {sizeof header + length, 0, id, payload},
      {.is_short_send = true, .id = id, .length = length, .payload = payload, .header = header}, ep,
      id, header, payload, length);
}

ucs_status_t AmShort(uct_ep_h ep, uint8_t id, uint64_t header, const void* payload,
                     unsigned length) {
  return IsExpected(ep, id, length) ? TakeShortcut(ep, id, header, payload, length)
                                    : AmShortOrdinarily(ep, id, header, payload, length);
}

// Some transports implement it by calling their own am_short through the table.
ucs_status_t AmShortIov(uct_ep_h ep, uint8_t id, const uct_iov_t* iov, size_t count) {
  return Issue<Op::uct_ep_am_short_iov>(
      EndpointOf(ep), {BytesOf(iov, count), 0, id, FirstOf(iov, count)}, {},
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::Record& /*record*/) {
        Thread* thread = current_thread;
        if (thread != nullptr) thread->forwarding = ep;
        const ucs_status_t status = ops.ep_am_short_iov(ep, id, iov, count);
        if (thread != nullptr) thread->forwarding = nullptr;
        return status;
      });
}

struct ReadyToReceive {
  uct_pack_callback_t pack;
  void* argument;
  abi::Record* record;
};

size_t PackAndAttribute(void* packet, void* context) {
  const auto& ready = *static_cast<const ReadyToReceive*>(context);
  const size_t size = ready.pack(packet, ready.argument);
  const uintptr_t buffer = ucp::wire::WordAt(packet, size, ucp::wire::kReceiveBufferOffset);
  if (const ucp::PendingOp* receive = ucp::FindReceiveAt(buffer))
    SetOrigin(*receive, *ready.record);
  return size;
}

ssize_t AmBcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void* argument, unsigned flags) {
  return Issue<Op::uct_ep_am_bcopy>(
      EndpointOf(ep), {0, 0, id}, {.pack_argument = argument},
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::Record& record) {
        if (id != ucp::wire::kReadyToReceive || current_thread == nullptr ||
            (record.flags & kFlagOriginUnknown) == 0) [[likely]] {
          return ops.ep_am_bcopy(ep, id, pack, argument, flags);
        }
        ReadyToReceive ready{pack, argument, &record};
        return ops.ep_am_bcopy(ep, id, PackAndAttribute, &ready, flags);
      });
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
      {length, tag, 0, data}, {.is_short_send = true, .payload = data, .header = tag}, ep, tag,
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
  return Completing<Op::uct_ep_tag_rndv_zcopy, &Ops::ep_tag_rndv_zcopy>(
      {BytesOf(iov, count), tag, 0, FirstOf(iov, count)}, {completion}, ep, tag, header,
      header_length, iov, count, flags);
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
      [=](const Ops& ops, uct_completion_t* /*none*/, abi::Record& /*record*/) {
        return ops.iface_tag_recv_zcopy(iface, tag, mask, iov, count, context);
      });
}

}  // namespace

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
  Patch(ops.ep_tag_rndv_request, TagRequest);
  Patch(ops.iface_tag_recv_zcopy, TagReceive);
}

}  // namespace uctrace::agent::uct
