#include "agent/layers/ucp/pending.h"

#include <array>
#include <atomic>
#include <optional>

namespace uctrace::agent::ucp {
namespace {

size_t request_size = 0;
std::atomic<size_t> inner_distance{0};  // From the last inner pointer found to its request.

uint64_t KeyOf(const void* request) { return reinterpret_cast<uintptr_t>(request); }

// The outcome of a request that was not tracked when its callback ran. It lies here for an
// instant, so one place serves many requests.
class Leftover {
 public:
  static Leftover& For(const void* request) {
    static constinit std::array<Leftover, 251> places;
    return places[KeyOf(request) % places.size()];
  }

  void Put(const void* request, const Outcome& outcome) {
    if (key_.exchange(kBusy) == kBusy) return;
    time_ = recorder::ReadTicks(segment.header().clock);
    outcome_ = outcome;
    key_ = KeyOf(request);
  }

  // One from before `since` is that of an earlier request at the same address.
  std::optional<Outcome> Take(const void* request, uint64_t since) {
    uint64_t key = KeyOf(request);
    if (key_ != key || !key_.compare_exchange_strong(key, kBusy)) return std::nullopt;
    const auto taken = time_ >= since ? std::optional(outcome_) : std::nullopt;
    key_.store(0, std::memory_order_release);
    return taken;
  }

 private:
  static constexpr uint64_t kBusy = 1;

  std::atomic<uint64_t> key_{0};
  uint64_t time_ = 0;
  Outcome outcome_;
};

void Release(Thread* thread, PendingOp& op, SendProgress progress) {
  ShowProgress(op, progress);
  if (thread == nullptr) return Pool<PendingOp>::GiveBackForeign(op);
  Pool<PendingOp>::GiveBack(op, StateOf(*thread).pending_ops);
}

bool TryComplete(Thread* thread, void* request, const Outcome& outcome) {
  PendingOp* op = TakePending(thread, request);
  if (op != nullptr) Complete(thread, *op, outcome);
  return op != nullptr;
}

using Origin = std::optional<abi::RingRecord>;

Origin OriginOf(const Thread& thread, uint64_t request) {
  return pending_by_request.WithChain(&thread, request, [request](PendingOp* chain) {
    const PendingOp* op = FindIn(chain, request);
    return op == nullptr ? Origin() : op->record;
  });
}

// Whichever request ends within one request's size above the pointer must contain it.
Origin OwnerOfInnerPointer(const Thread& thread, const void* pointer) {
  if (const size_t known = inner_distance.load(std::memory_order_relaxed)) {
    return OriginOf(thread, KeyOf(pointer) + known);
  }
  for (size_t distance = sizeof(void*); distance <= request_size; distance += sizeof(void*)) {
    if (const Origin origin = OriginOf(thread, KeyOf(pointer) + distance)) {
      inner_distance.store(distance, std::memory_order_relaxed);
      return origin;
    }
  }
  return {};
}

}  // namespace

void SetRequestSize(size_t bytes) { request_size = bytes; }

void Complete(Thread* thread, PendingOp& op, const Outcome& outcome) {
  const bool receives = kOps[abi::OpOf(op.record)].kind == OpKind::kReceive;
  if (thread != nullptr) WriteOutcome(*thread, op, receives, outcome, thread->MakeStamp());
  Release(thread, op,
          (outcome.flags & kFlagReleased) == 0 ? SendProgress::kDone : SendProgress::kUnknown);
}

void Track(Thread& thread, bool sends, void* request, bool has_callback) {
  Pool<PendingOp>& pool = StateOf(thread).pending_ops;
  PendingOp* op = pool.TryTake();
  if (op == nullptr && (op = pool.TryMake()) == nullptr)
    return segment.CountDrop(Drop::kCompletions);
  op->record = thread.scope;
  FillPending(thread, *op, sends, request, has_callback);
  // A request in the caller's own memory may have been used before without being looked at.
  if (PendingOp* stale = pending_by_request.Put(&thread, *op))
    Release(&thread, *stale, SendProgress::kUnknown);
  if (IsSoleThread(&thread) || !has_callback) return;
  // A callback on another thread may have left the outcome.
  std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with that in LeaveOutcome.
  if (const auto left = Leftover::For(request).Take(request, thread.scope.time))
    TryComplete(&thread, request, *left);
}

void MovePendingSend(Thread& thread, abi::SendState& state) {
  const uintptr_t request = StateOf(thread).last_send;
  const bool moved = pending_by_request.WithChain(&thread, request, [&](PendingOp* chain) {
    PendingOp* op = FindIn(chain, request);
    if (op == nullptr || op->send_state != &thread.row->send_state) return false;
    op->send_state = &state;
    return true;
  });
  // Else another thread has just ended it.
  if (!moved) recorder::Store(state, static_cast<abi::SendState>(SendProgress::kDone));
}

// Either Track finds the outcome, or the second try finds what Track has added.
bool LeaveOutcome(Thread* thread, void* request, Outcome outcome) {
  if (!IsRecording()) return false;
  Leftover::For(request).Put(request, outcome);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!TryComplete(thread, request, outcome)) return false;
  DiscardLeft(request);
  return true;
}

void DiscardLeft(void* request) { Leftover::For(request).Take(request, 0); }

Origin OwnerOf(const Thread& thread, const void* completion, const void* pack_argument) {
  if (completion != nullptr) return OwnerOfInnerPointer(thread, completion);
  if (pack_argument == nullptr || request_size == 0) return {};
  const Origin direct = OriginOf(thread, KeyOf(pack_argument) + request_size);
  // Else it may be a struct on the stack that starts with the request. Only the frames of the few
  // callers above are known to be readable and to be UCP's.
  constexpr uintptr_t kCallerFrames = 2048;
  const uintptr_t above = KeyOf(pack_argument) - KeyOf(__builtin_frame_address(0));
  if (direct || above > kCallerFrames || above % sizeof(void*) != 0) return direct;
  return OriginOf(thread, *static_cast<const uintptr_t*>(pack_argument) + request_size);
}

}  // namespace uctrace::agent::ucp
