#include "recorder/reader/format1.h"

#include <cstring>

namespace uctrace::recorder::format1 {
namespace {

constexpr uint16_t kRecordFolded = 1 << 15;  // In Record::flags.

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

  constexpr abi::Record Mpi() const {
    abi::Record record{time, op, kFlagUntimed, 0, site, call, bytes};
    record.mpi = {.comm = comm, .peer = peer, .tag = tag, .extra = is_send() ? 0 : extra};
    return record;
  }

  constexpr abi::Record Ucp() const {
    const uint64_t mask = is_send() ? 0 : ~uint64_t{0};
    return Inner(ucp_op, bytes, {.endpoint = ucp_endpoint, .address = ucp_tag, .extra = mask});
  }

  constexpr abi::Record Uct() const {
    return Inner(uct_op, uint64_t{bytes} + kShortHeaderBytes,
                 {.endpoint = uct_endpoint, .key = extra});
  }

  constexpr abi::Record Inner(uint16_t inner_op, uint64_t size, abi::UcxFields fields) const {
    abi::Record record{time, inner_op, kFlagTimeReused, 0, site, call, size};
    fields.ucp = ucp;
    fields.ucp_op = ucp_op;
    fields.memory = MemoryKind::kHost;
    record.ucx = fields;
    return record;
  }
};
static_assert(sizeof(FoldedRecord) == sizeof(abi::Record));
static_assert(offsetof(FoldedRecord, flags) == offsetof(abi::Record, flags));

}  // namespace

void Unfold(Chunk& ring) {
  const size_t row_size = ring.header.row_size;
  if (row_size < sizeof(FoldedRecord)) return;
  for (size_t end = ring.size(); end > 0;) {
    FoldedRecord folded;
    std::memcpy(&folded, &ring.rows[(end - 1) * row_size], sizeof folded);
    if ((folded.flags & kRecordFolded) == 0) {
      --end;
      continue;
    }
    const std::array records = {folded.Mpi(), folded.Ucp(), folded.Uct()};
    for (size_t i = 0; i < (folded.is_send() ? 3 : 2) && end > 0; ++i) {
      std::memcpy(&ring.rows[--end * row_size], &records[i], sizeof(abi::Record));
    }
  }
}

void Complete(const abi::Header& header, model::Process& process) {
  if (header.preamble.minor >= 2) return;
  for (model::Request& request : process.requests) request.buffer.reset();
  for (model::Thread& thread : process.threads) thread.longest_wait.reset();
}

}  // namespace uctrace::recorder::format1
