// UCP operations that are in flight.
#pragma once

#include <optional>

#include "agent/layers/ucp/thread_state.h"
#include "agent/record/handle_table.h"

namespace uctrace::agent::ucp {

struct PendingOp {
  abi::RingRecord record{};
  uintptr_t request = 0;
  abi::SendState* send_state = nullptr;  // Where MPI's row shows how a send stands.
  bool has_callback = false;             // The agent will hear of its completion.
  PendingOp* next = nullptr;
  Pool<PendingOp>* pool = nullptr;
  void* slab = nullptr;

  uint64_t key() const { return request; }
};

inline constinit HandleTable<PendingOp> pending_by_request;

// Null unless this chain of the table has the request.
inline PendingOp* FindIn(PendingOp* chain, uintptr_t request) {
  while (chain != nullptr && chain->request != request) chain = chain->next;
  return chain;
}

// The bytes of UCP's own part of a request, which lies just below the pointer that users get.
void SetRequestSize(size_t bytes);

inline abi::SendState PendingState(const abi::RingRecord& send) {
  return send.ucp << 2 | static_cast<uint32_t>(SendProgress::kPending);
}

// For the operation in the thread's scope, whose call has just returned a request. It leaves out
// `record`.
[[gnu::always_inline]] inline void FillPending(Thread& thread, PendingOp& op, bool sends,
                                               void* request, bool has_callback) {
  op.request = reinterpret_cast<uintptr_t>(request);
  op.has_callback = has_callback;
  if (!sends) return;
  op.send_state = &thread.row->send_state;
  recorder::Store(thread.row->send_state, PendingState(thread.scope));
  StateOf(thread).last_send = op.request;
}

void MovePendingSend(Thread& thread, abi::SendState& state);

// From now on, `state` shows how the send of the thread's call stands, instead of the thread's row.
[[gnu::always_inline]] inline void ShowSendIn(Thread& thread, abi::SendState& state) {
  const abi::SendState now = recorder::Load(thread.row->send_state);
  recorder::Store(state, now);
  if (abi::ProgressOf(now) == SendProgress::kPending) MovePendingSend(thread, state);
}

// Follows that operation. Another thread may end it at any moment.
void Track(Thread& thread, bool sends, void* request, bool has_callback);

[[gnu::always_inline]] inline PendingOp* TakePending(const Thread* thread, const void* request) {
  return pending_by_request.Take(thread, reinterpret_cast<uintptr_t>(request));
}

struct Outcome {
  int32_t status = 0;
  uint16_t flags = 0;
  bool has_tag = false;
  uint64_t bytes = kUnknownBytes;  // Of a receive.
  uint64_t tag = 0;
};

[[gnu::always_inline]] inline void ShowProgress(PendingOp& op, SendProgress progress) {
  abi::SendState* state = std::exchange(op.send_state, nullptr);
  if (state != nullptr && recorder::Load(*state) == PendingState(op.record))
    recorder::Store(*state, static_cast<abi::SendState>(progress));
}

[[gnu::always_inline]] inline void WriteOutcome(Thread& thread, const PendingOp& op, bool receives,
                                                const Outcome& outcome, Stamp stamp) {
  const uint16_t unknown = receives ? 0 : op.record.flags & abi::kHasUnknownBytes;
  WriteCompletion(
      thread, op.record, stamp,
      outcome.flags | unknown, [&](abi::RingRecord & record) __attribute__((always_inline)) {
        if (outcome.has_tag && Likely(outcome.status == 0)) {
          record.size = outcome.bytes;  // They are in memory, so they are few enough.
        } else if (receives) {
          abi::SetBytes(record, outcome.bytes);
        }
        record.address = outcome.has_tag ? outcome.tag : op.record.address;
        abi::AddUcxStatus(record, outcome.status);
      });
}

// Records the completion of one that was taken, and releases it.
void Complete(Thread* thread, PendingOp& op, const Outcome& outcome);

// For a callback among many threads that has found no operation: another thread's call may be about
// to return the request. Leaves the outcome for that thread, or records it and returns true.
bool LeaveOutcome(Thread* thread, void* request, Outcome outcome);

// For a call whose own thread has heard of the completion, and which therefore tracks nothing.
[[gnu::cold]] void DiscardLeft(void* request);

// The operation whose request holds this uct_completion_t, or is this pack callback's argument.
std::optional<abi::RingRecord> OwnerOf(const Thread& thread, const void* completion,
                                       const void* pack_argument);

}  // namespace uctrace::agent::ucp
