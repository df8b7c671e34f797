// Recording one UCT operation, and tying it to the UCP operation that it serves.
#pragma once

#include "agent/layers/uct/completion_proxy.h"
#include "agent/layers/uct/gpu_buffers.h"
#include "agent/layers/uct/interface.h"

namespace uctrace::agent::uct {

// After one that may have taken longer, the clock is read again.
inline constexpr uint64_t kMostQuickBytes = 4096;

struct Transfer {
  uint64_t bytes = 0;            // A bcopy's size is its result instead.
  uint64_t address = 0;          // Remote; or the tag.
  uint32_t key = 0;              // The remote key's digest, or the active-message id.
  const void* buffer = nullptr;  // The first local one. A bcopy has none.
};

// What gives away the owner of an operation that is issued from progress.
struct Clues {
  uct_completion_t* completion = nullptr;  // These two point into its request.
  const void* pack_argument = nullptr;
  uint16_t kind = 0;  // abi::kClueOfReceive or abi::kClueOfSend, for a reader. 0 if there is none.
  uint64_t value = 0;
  uint64_t tag = 0;
};

inline ucs_status_t StatusOf(ucs_status_t status) { return status; }
inline ucs_status_t StatusOf(ssize_t size) {
  return size < 0 ? static_cast<ucs_status_t>(size) : UCS_OK;
}
// A rendezvous is never complete at once, and its handle is an index that may be 0.
inline ucs_status_t StatusOf(void* handle) {
  return UCS_PTR_IS_ERR(handle) ? UCS_PTR_STATUS(handle) : UCS_INPROGRESS;
}

// But for its origin.
[[gnu::always_inline]] inline void Describe(abi::RingRecord& record, Op op,
                                            const Endpoint& endpoint, const Transfer& transfer,
                                            Stamp stamp, uint16_t flags) {
  record.op = IdOf(op) | abi::kHasUcxFields;
  record.flags = flags | stamp.flags;
  record.key = transfer.key;
  record.endpoint = endpoint.id;
  record.time = stamp.time;
  abi::SetBytes(record, transfer.bytes);
}

// For a thread that has a scope.
[[gnu::always_inline]] inline void TakeOriginFromScope(Thread& thread, const Endpoint& endpoint,
                                                       abi::RingRecord& record) {
  LinkUcpEndpoint(thread, endpoint);
  abi::CopyOrigin(record, thread.scope);
  record.ucp = thread.scope.ucp;
}

// Fills the record of an operation that is about to be issued. Returns the row to count it on.
abi::TrafficRow& Prepare(Thread& thread, Op op, Endpoint& endpoint, const Transfer& transfer,
                         const Clues& clues, abi::RingRecord& record);

// After the operation has returned. `proxy` is the number of the one that it was lent.
template <Op kOp, typename Result>
[[gnu::always_inline]] inline Result Finish(Thread& thread, abi::TrafficRow& traffic,
                                            const abi::RingRecord& record, Result result,
                                            uint16_t proxy = 0) {
  const ucs_status_t status = StatusOf(result);
  constexpr bool kReturnsSize = std::is_same_v<Result, ssize_t>;
  uint64_t bytes = record.size;
  if constexpr (kReturnsSize) bytes = status == UCS_OK ? result : 0;
  const auto write = [&](uint16_t flags, int32_t error) __attribute__((always_inline)) {
    if (InfoOf(kOp).Has(kTraitZeroCopy) ||
        (kOp != Op::uct_ep_am_short && !Likely(bytes <= kMostQuickBytes)))
      thread.reusable_time = 0;
    thread.ring.Write([&](abi::RingRecord & written) __attribute__((always_inline)) {
      written = record;
      if (kReturnsSize) written.size = bytes;
      if (error != 0) abi::AddUcxStatus(written, error);
      if (flags == 0) return;
      written.flags |= flags;
      abi::AddUcxExtra(written, proxy);
    });
  };
  if (Likely(status == UCS_OK)) {
    recorder::Add(traffic.count, 1);
    recorder::Add(traffic.bytes, bytes);
    write(0, 0);
    if constexpr (std::is_same_v<Result, ucs_status_t>) return UCS_OK;
  } else if (status == UCS_INPROGRESS) {
    recorder::Add(traffic.count, 1);
    recorder::Add(traffic.bytes, bytes);
    write(kFlagInProgress, 0);
  } else if (status == UCS_ERR_NO_RESOURCE) {
    recorder::Add(traffic.retries, 1);
  } else {
    recorder::Add(traffic.errors, 1);
    write(0, status);
  }
  return result;
}

// `forward` takes the transport's operations, the completion to use, and the record, which it may
// amend.
template <Op kOp, typename Forward>
[[gnu::always_inline]] inline auto Issue(Endpoint& endpoint, const Transfer& transfer,
                                         const Clues& clues, Forward forward) {
  const uct_iface_ops_t& ops = endpoint.interface->ops;
  abi::RingRecord record;
  Thread* thread = LowerThread();
  if (thread == nullptr) [[unlikely]] {
    record.flags = 0;
    return forward(ops, clues.completion, record);
  }
  // The endpoint may be destroyed by a handler that the operation runs.
  abi::TrafficRow& traffic = Prepare(*thread, kOp, endpoint, transfer, clues, record);
  const LentProxy proxy =
      clues.completion == nullptr
          ? LentProxy{}
          : TryLendProxy(*thread, *clues.completion, record, traffic, *endpoint.row);
  const auto result =
      forward(ops, proxy.completion != nullptr ? proxy.completion : clues.completion, record);
  if (proxy.completion != nullptr && StatusOf(result) != UCS_INPROGRESS)
    CancelProxy(*thread, proxy);
  return Finish<kOp>(*thread, traffic, record, result, proxy.number);
}

// The same without a call, for the operations that carry most small messages. kAny records one that
// has no UCP operation above it, or is otherwise unusual.
template <Op kOp, auto kOperation, auto kAny, typename... Arguments>
[[gnu::always_inline]] inline auto IssueFrequent(const Transfer& transfer, uct_ep_h ep,
                                                 Arguments... arguments) {
  Endpoint* endpoint = nullptr;
  ThreadGate& gate = *current_gate;
  if (!VeryLikely(gate.HasScope()) || !VeryLikely((gate.scope.flags & kFlagLater) == 0) ||
      !endpoints.TryFindInFirstLevel(reinterpret_cast<uintptr_t>(ep), endpoint)) {
    return kAny(ep, arguments...);
  }
  Thread& thread = static_cast<Thread&>(gate);
  if (!VeryLikely(endpoint->interface->handle == ep->iface) || !gate.IsUsual()) {
    return kAny(ep, arguments...);
  }
  abi::TrafficRow* traffic = (*endpoint->traffic)[IdOf(kOp)];
  if (!VeryLikely(traffic != nullptr)) return kAny(ep, arguments...);
  abi::RingRecord record;
  record.address = transfer.address;
  Describe(record, kOp, *endpoint, transfer, thread.ReusedTime(), 0);
  TakeOriginFromScope(thread, *endpoint, record);
  asm volatile(""
               :
               : "m"(record));  // It waits in memory, rather than in registers that must be saved.
  return Finish<kOp>(thread, *traffic, record,
                     (endpoint->interface->ops.*kOperation)(ep, arguments...));
}

}  // namespace uctrace::agent::uct
