// A record as it lies in a segment: an abi::Record without its unused bits.
//
// Each stands by itself. A ring that wraps, a row that is retired and a writer that is killed can
// therefore take no meaning from another record, and a trace can be cut anywhere. The fields are
// laid out so that a writer stores each with one instruction, and makes the record of a return or a
// completion by copying that of the call.
#pragma once

#include <cstdint>

namespace uctrace::abi {

// Where a field has two names, the first is MPI's and the second UCX's.
struct RingRecord {
  uint16_t op;     // Above kOpBits: a Reduction, or else kHasUcxFields.
  uint16_t flags;  // Also kHasUnknownBytes.
  uint32_t site;   // In its top byte: the class of an MPI error, or UcxFields::ucp_op.
  uint32_t call;
  union {
    int32_t tag;
    uint32_t ucp;
  };
  union {
    uint32_t comm;
    uint32_t key;
  };
  union {  // In its top byte: the GPU's row, and below that the MemoryKind in two bits.
    uint32_t peer;
    uint32_t endpoint;
  };
  // The bytes, and above kBytesBits the low part of MpiFields::extra, or else a status in one byte
  // and UcxFields::extra in two.
  uint64_t size;
  union {
    uint64_t span;  // The rest of MpiFields::extra, and above kDurationShift the duration.
    uint64_t address;
  };
  uint64_t time;
};
static_assert(sizeof(RingRecord) == 48);

inline constexpr int kOpBits = 10;
inline constexpr int kIdBits = 24;  // Of a site, peer or endpoint.
inline constexpr int kBytesBits = 40;
inline constexpr int kDurationShift = 16;

inline constexpr uint16_t kHasUcxFields = 1 << 15;
inline constexpr uint16_t kHasTagMask = 1 << 14;       // `endpoint` holds UcxFields::extra instead.
inline constexpr uint16_t kHasUnknownBytes = 1 << 15;  // `size` then has none.
// In `span`: the duration is too long for its place, and has lost its lowest 16 bits.
inline constexpr uint64_t kIsCoarse = uint64_t{1} << 63;

}  // namespace uctrace::abi
