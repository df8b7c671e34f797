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

// Gives the record of an operation outside any UCP scope its flags and its origin, or else a clue.
[[gnu::cold]] void FindOrigin(const Thread& thread, Clues clues, abi::RingRecord& record);

inline ucs_status_t StatusOf(ucs_status_t status) { return status; }
inline ucs_status_t StatusOf(ssize_t size) {
  return size < 0 ? static_cast<ucs_status_t>(size) : UCS_OK;
}
// A rendezvous is never complete at once, and its handle is an index that may be 0.
inline ucs_status_t StatusOf(void* handle) {
  return UCS_PTR_IS_ERR(handle) ? UCS_PTR_STATUS(handle) : UCS_INPROGRESS;
}

// `clues` makes the Clues, and is called only if they are needed. `forward` takes the transport's
// operations, the completion to use, and the record, which it may amend.
template <Op kOp, typename MakeClues, typename Forward>
[[gnu::always_inline]] inline auto Issue(Endpoint& endpoint, const Transfer& transfer,
                                         uct_completion_t* completion, MakeClues clues,
                                         Forward forward) {
  const uct_iface_ops_t& ops = endpoint.interface->ops;
  abi::RingRecord record;
  Thread* attached = LowerThread();
  if (attached == nullptr) [[unlikely]] {
    record.flags = 0;
    return forward(ops, completion, record);
  }
  Thread& thread = *attached;
  // The endpoint may be destroyed by a handler that the operation runs.
  abi::TrafficRow* traffic = (*endpoint.traffic)[IdOf(kOp)];
  if (traffic == nullptr) traffic = &AddTraffic(endpoint, kOp);
  record.key = transfer.key;
  record.endpoint = endpoint.id;
  record.address = transfer.address;
  uint16_t flags = 0;
  if (thread.HasScope()) [[likely]] {
    LinkUcpEndpoint(thread, endpoint);
    flags = thread.scope.flags & kFlagLater;
    record.site = thread.scope.site;
    record.call = thread.scope.call;
    record.ucp = thread.scope.ucp;
  } else {
    FindOrigin(thread, clues(), record);
    flags = record.flags;
  }
  constexpr bool kZeroCopy = InfoOf(kOp).Has(kTraitZeroCopy);
  if (kZeroCopy) thread.reusable_time = 0;
  record.op = IdOf(kOp) | abi::kHasUcxFields;
  thread.Stamp(record, flags);
  if (kZeroCopy) thread.reusable_time = 0;
  abi::SetBytes(record, transfer.bytes);
  if (cuda::IsDriverLoaded()) {
    const GpuTransfer on_gpu =
        LocateTransfer(thread, endpoint, kOp, transfer.buffer, transfer.address);
    abi::SetMemory(record, on_gpu.memory.memory, on_gpu.memory.gpu);
    if (on_gpu.traffic != nullptr) traffic = on_gpu.traffic;
  }

  const LentProxy proxy =
      completion == nullptr ? LentProxy{} : TryLendProxy(thread, *completion, record);
  const auto result =
      forward(ops, proxy.completion != nullptr ? proxy.completion : completion, record);
  const ucs_status_t status = StatusOf(result);
  if (proxy.completion != nullptr && status != UCS_INPROGRESS) CancelProxy(thread, proxy);
  constexpr bool kReturnsSize = std::is_same_v<decltype(result), const ssize_t>;
  uint64_t bytes = record.size;
  if constexpr (kReturnsSize) bytes = status == UCS_OK ? result : 0;
  if (status == UCS_OK || status == UCS_INPROGRESS) [[likely]] {
    recorder::Add(traffic->count, 1);
    recorder::Add(traffic->bytes, bytes);
  } else if (status == UCS_ERR_NO_RESOURCE) {
    recorder::Add(traffic->retries, 1);
    return result;
  } else {
    recorder::Add(traffic->errors, 1);
  }
  if (kZeroCopy || bytes > kMostQuickBytes) thread.reusable_time = 0;
  thread.ring.Write([&](abi::RingRecord & written) __attribute__((always_inline)) {
    written = record;
    if (kReturnsSize) written.size = bytes;
    if (status == UCS_OK) [[likely]]
      return;
    if (status != UCS_INPROGRESS) return abi::AddUcxStatus(written, status);
    written.flags |= kFlagInProgress;
    abi::AddUcxExtra(written, proxy.number);
  });
  return result;
}

}  // namespace uctrace::agent::uct
