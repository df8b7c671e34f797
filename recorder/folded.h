// The part of the segment's layout that never reaches a file: a small send or receive that was
// over at once, in one record instead of one for each layer. A snapshot unfolds it.
#pragma once

#include <cstdint>

#include "recorder/abi.h"

namespace uctrace::abi {

inline constexpr uint16_t kRecordFolded = 1 << 15;  // In Record::flags.

// A ring's `used` advances by up to this many at a time, so as many records may be half-written.
inline constexpr uint32_t kMostUnpublished = 3;

// It lies where the MPI call's record would. The places before it, of the UCT operation (if there
// is one) and the UCP operation, hold stale bytes: a ring is read from its newest record backwards.
struct FoldedRecord {
  uint64_t time;
  uint16_t op;
  uint16_t flags;
  uint16_t ucp_op;
  uint16_t uct_op;  // A short active message; 0 in a receive.
  uint32_t site;
  uint32_t call;
  uint32_t ucp;
  uint32_t bytes;
  uint64_t ucp_tag;  // A receive matched all its bits.
  uint32_t comm;
  int32_t peer;
  int32_t tag;
  uint32_t extra;  // A send: the active-message id. A receive: the buffer's size.
  uint32_t ucp_endpoint;
  uint32_t uct_endpoint;

  static constexpr uint32_t kShortHeaderBytes = 8;

  constexpr bool is_send() const { return uct_op != 0; }

  constexpr Record Mpi() const {
    Record record{time, op, kFlagUntimed, 0, site, call, bytes};
    record.mpi = {.comm = comm, .peer = peer, .tag = tag, .extra = is_send() ? 0 : extra};
    return record;
  }

  constexpr Record Ucp() const {
    const uint64_t mask = is_send() ? 0 : ~uint64_t{0};
    return Inner(ucp_op, bytes, {.endpoint = ucp_endpoint, .address = ucp_tag, .extra = mask});
  }

  constexpr Record Uct() const {
    return Inner(uct_op, uint64_t{bytes} + kShortHeaderBytes,
                 {.endpoint = uct_endpoint, .key = extra});
  }

  constexpr Record Inner(uint16_t inner_op, uint64_t size, UcxFields fields) const {
    Record record{time, inner_op, kFlagTimeReused, 0, site, call, size};
    fields.ucp = ucp;
    fields.ucp_op = ucp_op;
    fields.memory = MemoryKind::kHost;
    record.ucx = fields;
    return record;
  }
};
static_assert(sizeof(FoldedRecord) == sizeof(Record));
static_assert(offsetof(FoldedRecord, flags) == offsetof(Record, flags));

}  // namespace uctrace::abi
