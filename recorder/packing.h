// Between abi::Record and abi::RingRecord.
#pragma once

#include <cstddef>
#include <cstring>

#include "recorder/abi.h"

namespace uctrace::abi {

inline constexpr uint32_t kIdMask = (1 << kIdBits) - 1;
inline constexpr uint64_t kMostBytes = (uint64_t{1} << kBytesBits) - 1;

// `op`, `flags` and `site`, as one word.
constexpr uint64_t HeadOf(uint16_t op, uint16_t flags, uint32_t site) {
  return op | uint64_t{flags} << 16 | uint64_t{site} << 32;
}
[[gnu::always_inline]] inline uint64_t HeadOf(const RingRecord& record) {
  uint64_t head = 0;
  std::memcpy(&head, &record, sizeof head);
  return head;
}
[[gnu::always_inline]] inline void SetHead(RingRecord& record, uint64_t head) {
  std::memcpy(&record, &head, sizeof head);
}

[[gnu::always_inline]] inline void SetOpAndFlags(RingRecord& record, uint16_t op, uint16_t flags) {
  const auto both = static_cast<uint32_t>(HeadOf(op, flags, 0));
  std::memcpy(&record, &both, sizeof both);
}

// `comm` and `peer`, as one word.
constexpr uint64_t PartnerOf(uint32_t comm, int32_t peer) {
  return comm | uint64_t{static_cast<uint32_t>(peer) & kIdMask} << 32;
}
[[gnu::always_inline]] inline uint64_t PartnerOf(const RingRecord& record) {
  uint64_t partner = 0;
  std::memcpy(&partner, &record.comm, sizeof partner);
  return partner;
}
[[gnu::always_inline]] inline void SetPartner(RingRecord& record, uint64_t partner) {
  std::memcpy(&record.comm, &partner, sizeof partner);
}
constexpr int32_t PeerIn(uint64_t partner) { return static_cast<int32_t>(partner >> 32 << 8) >> 8; }

constexpr uint16_t OpOf(const RingRecord& record) { return record.op & ((1 << kOpBits) - 1); }
inline bool IsInHostMemory(const RingRecord& record) { return record.peer >> kIdBits == 0; }

inline void SetMemory(RingRecord& record, MemoryKind memory, uint8_t gpu) {
  record.peer = (record.peer & kIdMask) | (gpu * 4U + static_cast<uint8_t>(memory)) << kIdBits;
}

// Clears the rest of `size`. `flags` is set already, and lacks kHasUnknownBytes.
[[gnu::always_inline]] inline void SetBytes(RingRecord& record, uint64_t bytes) {
  record.size = bytes;
  if (__builtin_expect(bytes <= kMostBytes, 1)) return;
  record.size = 0;
  record.flags |= kHasUnknownBytes;
}

// Of a record whose `size` holds nothing else yet.
[[gnu::always_inline]] inline uint64_t BytesIn(const RingRecord& record) {
  return (record.flags & kHasUnknownBytes) != 0 ? kUnknownBytes : record.size;
}

// Clears the duration. Both numbers fit in kBytesBits.
[[gnu::always_inline]] inline void SetBytesAndExtra(RingRecord& record, uint64_t bytes,
                                                    uint64_t extra) {
  record.size = bytes;
  record.span = 0;
  std::memcpy(reinterpret_cast<char*>(&record) + offsetof(RingRecord, size) + kBytesBits / 8,
              &extra, sizeof extra);
}

// For a record that has no duration yet.
[[gnu::always_inline]] inline void SetShortDuration(RingRecord& record, uint32_t ticks) {
  std::memcpy(reinterpret_cast<char*>(&record.span) + kDurationShift / 8, &ticks, sizeof ticks);
}

// Copies a record and adds `flags`. Adding them afterwards would wait for the copy to reach the
// cache. `plain` gets a copy without them, unless it is null.
[[gnu::always_inline]] inline void CopyWithFlags(RingRecord& to, const RingRecord& from,
                                                 uint16_t flags, RingRecord* plain = nullptr) {
  using Part = uint64_t __attribute__((vector_size(16), aligned(8), may_alias));
#pragma GCC unroll 3
  for (size_t i = 0; i < sizeof from / sizeof(Part); ++i) {
    const Part part = reinterpret_cast<const Part*>(&from)[i];
    if (plain != nullptr) reinterpret_cast<Part*>(plain)[i] = part;
    reinterpret_cast<Part*>(&to)[i] = i == 0 ? part | Part{HeadOf(0, flags, 0), 0} : part;
  }
}

// `site` and `call`.
[[gnu::always_inline]] inline void CopyOrigin(RingRecord& to, const RingRecord& from) {
  std::memcpy(reinterpret_cast<char*>(&to) + offsetof(RingRecord, site),
              reinterpret_cast<const char*>(&from) + offsetof(RingRecord, site), 8);
}

// The same from a record whose `site` has nothing in its top byte, which gets `op`.
[[gnu::always_inline]] inline void CopyOrigin(RingRecord& to, const RingRecord& from, uint8_t op) {
  uint64_t origin = 0;
  std::memcpy(&origin, reinterpret_cast<const char*>(&from) + offsetof(RingRecord, site), 8);
  origin |= uint64_t{op} << kIdBits;
  std::memcpy(reinterpret_cast<char*>(&to) + offsetof(RingRecord, site), &origin, 8);
}

[[gnu::always_inline]] inline void SetUcpOp(RingRecord& record, uint8_t op) {
  std::memcpy(reinterpret_cast<char*>(&record.site) + kIdBits / 8, &op, sizeof op);
}

// Two cores' counters differ a little. This is what SetShortDuration makes of that.
constexpr bool IsNegativeShortDuration(uint64_t ticks) { return ticks >> 24 == 0xff; }

// For `span`.
constexpr uint64_t PackDuration(uint64_t ticks) {
  if (static_cast<int64_t>(ticks) < 0) return 0;
  if (ticks < kIsCoarse >> kDurationShift && !IsNegativeShortDuration(ticks))
    return ticks << kDurationShift;
  return ticks >> kDurationShift << kDurationShift | kIsCoarse;
}

// For a record that has no duration yet. Reading `span` just after it was written would stall.
[[gnu::always_inline]] inline void SetDuration(RingRecord& record, uint64_t ticks) {
  if (__builtin_expect(ticks <= INT32_MAX, 1)) return SetShortDuration(record, ticks);
  record.span |= PackDuration(ticks);
}

// A program's callback may fail with any code, also one whose class would be that of success.
[[gnu::always_inline]] inline void AddMpiStatus(RingRecord& record, int32_t status) {
  const uint32_t error_class = status & 0x7f;
  record.site |= (error_class == 0 && status != 0 ? 0x80 : error_class) << kIdBits;
}

// After SetBytes.
[[gnu::always_inline]] inline void AddUcxStatus(RingRecord& record, int32_t status) {
  record.size |= uint64_t{static_cast<uint8_t>(status)} << kBytesBits;
}
[[gnu::always_inline]] inline void AddUcxExtra(RingRecord& record, uint16_t extra) {
  record.size |= uint64_t{extra} << (kBytesBits + 8);
}

inline RingRecord PackMpi(const Record& in) {
  RingRecord out{static_cast<uint16_t>(in.op | static_cast<int>(in.mpi.reduction) << kOpBits),
                 in.flags, in.site, in.call};
  AddMpiStatus(out, in.status);
  out.tag = in.mpi.tag;
  SetPartner(out, PartnerOf(in.mpi.comm, in.mpi.peer));
  SetMemory(out, in.mpi.memory, in.mpi.gpu);
  SetBytes(out, in.bytes);
  SetBytesAndExtra(out, out.size, in.mpi.extra & kMostBytes);
  out.span |= PackDuration(in.mpi.duration);
  out.time = in.time;
  return out;
}

inline RingRecord PackUcx(const Record& in) {
  RingRecord out{static_cast<uint16_t>(in.op | kHasUcxFields), in.flags,
                 in.site | uint32_t{in.ucx.ucp_op} << kIdBits, in.call};
  out.ucp = in.ucx.ucp;
  out.key = in.ucx.key;
  out.endpoint = in.ucx.endpoint;
  SetMemory(out, in.ucx.memory, in.ucx.gpu);
  SetBytes(out, in.bytes);
  AddUcxStatus(out, in.status);
  AddUcxExtra(out, in.ucx.extra);
  out.address = in.ucx.address;
  out.time = in.time;
  return out;
}

inline Record Unpack(const RingRecord& in) {
  const bool is_ucx = (in.op & kHasUcxFields) != 0;
  const auto top_of_site = static_cast<uint8_t>(in.site >> kIdBits);
  Record out{in.time,
             OpOf(in),
             static_cast<uint16_t>(in.flags & ~kHasUnknownBytes),
             is_ucx ? static_cast<int8_t>(in.size >> kBytesBits) : top_of_site,
             in.site & kIdMask,
             in.call,
             (in.flags & kHasUnknownBytes) != 0 ? kUnknownBytes : in.size & kMostBytes};
  const auto memory = static_cast<MemoryKind>(in.peer >> kIdBits & 3);
  const auto gpu = static_cast<uint8_t>(in.peer >> (kIdBits + 2));
  if (is_ucx) {
    const bool has_mask = (in.op & kHasTagMask) != 0;
    const uint32_t id = in.endpoint & kIdMask;
    out.ucx = {in.ucp,
               top_of_site,
               memory,
               gpu,
               has_mask ? 0 : id,
               in.key,
               in.address,
               has_mask ? id : in.size >> (kBytesBits + 8)};
    return out;
  }
  const uint64_t coarse = (in.span & ~kIsCoarse) >> kDurationShift << kDurationShift;
  const uint64_t exact = in.span >> kDurationShift;
  const int64_t high_extra = static_cast<int16_t>(in.span);
  out.mpi = {(in.span & kIsCoarse) != 0       ? coarse
             : IsNegativeShortDuration(exact) ? 0
                                              : exact,
             in.comm,
             PeerIn(PartnerOf(in)),
             in.tag,
             static_cast<Reduction>(in.op >> kOpBits),
             memory,
             gpu,
             0,
             static_cast<uint64_t>(high_extra) << (64 - kBytesBits) | in.size >> kBytesBits};
  return out;
}

inline Record CallOf(const ThreadRow& row) {
  return row.packed != 0 ? Unpack(row.packed_call) : row.call;
}
inline Record ReceiveOf(const ThreadRow& row) {
  return row.packed != 0 ? Unpack(row.packed_receive) : row.receive;
}

inline RequestRow Unpack(const LiveRequest& in) {
  const Record call = Unpack(in.call);
  return {in.sequence,   call.op,   in.state,  in.cancelled,  in.waiter,     call.time,
          call.bytes,    call.site, call.call, call.mpi.comm, call.mpi.peer, call.mpi.tag,
          in.send_state, in.number, in.buffer, in.handle};
}

}  // namespace uctrace::abi
