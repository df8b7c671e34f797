#include "agent/ucp/pending.h"

#include <array>
#include <atomic>
#include <optional>

#include "agent/core/handle_map.h"
#include "agent/ucp/unsent_queue.h"

namespace uctrace::agent::ucp {
namespace {

constexpr uint32_t kMostPending = 1 << 18;

constinit HandleMap<PendingOp, 15> by_request;
constinit HandleMap<PendingOp, 15> by_cursor;
// Benchmarks post many receives into one buffer. While they do, an address there names no receive.
std::array<std::atomic<uint32_t>, 61> overlapping;
std::atomic<uint32_t> allocated{0};
size_t request_size = 0;
std::atomic<size_t> inner_distance{0};  // From the last inner pointer found to its request.

uint64_t KeyOf(const void* request) { return reinterpret_cast<uintptr_t>(request); }

std::atomic<uint32_t>& OverlapsAt(uintptr_t buffer) {
  return overlapping[buffer % overlapping.size()];
}

void PlaceCursor(PendingOp& receive, uintptr_t address) {
  receive.cursor = address;
  if (by_cursor.Find(address) == nullptr && by_cursor.TryAdd(address, &receive)) return;
  receive.cursor = 0;
  receive.overlaps = true;
  ++OverlapsAt(receive.buffer);
}

void Forget(PendingOp& op) {
  if (op.cursor != 0) by_cursor.Erase(op.cursor, &op);
  if (op.overlaps) --OverlapsAt(op.buffer);
  recorder::Store(op.request, nullptr);
  Thread* thread = current_thread;
  Pool<PendingOp>::GiveBack(op, thread == nullptr ? nullptr : &thread->pending_ops);
}

void Report(const PendingOp& op, SendProgress progress) {
  SendProgress* watcher = __atomic_load_n(&op.watcher, __ATOMIC_ACQUIRE);
  if (watcher != nullptr && recorder::Load(*recorder::Load(op.watcher_call)) == op.record.call) {
    recorder::Store(*watcher, progress);
  }
}

// Whether one thread may make progress while another is inside a UCP call.
bool MayThreadsOverlap() {
  return IsRecording() && (segment.header().thread_level == ThreadLevel::kMultiple ||
                           segment.header().mpi_phase == MpiPhase::kNotStarted);
}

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

}  // namespace

void SetRequestSize(size_t bytes) { request_size = bytes; }

void Track(Thread& thread, const abi::Record& record, const Begun& begun) {
  const OpKind kind = kOps[record.op].kind;
  abi::ThreadRow& row = *thread.row;
  PendingOp* op = thread.pending_ops.TryTake();
  if (op == nullptr && allocated < kMostPending) {
    ++allocated;
    op = TryNew<PendingOp>();
  }
  if (op == nullptr) {
    if (kind == OpKind::kSend) recorder::Store(row.send_progress, SendProgress::kUnknown);
    return segment.CountDrop(Drop::kCompletions);
  }
  // A request in the caller's own memory may have been used before without being looked at.
  if (PendingOp* stale = by_request.Erase(KeyOf(begun.request))) {
    Report(*stale, SendProgress::kUnknown);
    Forget(*stale);
  }
  *op = {.record = record,
         .request = begun.request,
         .buffer = reinterpret_cast<uintptr_t>(begun.buffer),
         .endpoint = begun.endpoint,
         .issued = begun.issued,
         .has_callback = begun.has_callback,
         .pool = &thread.pending_ops};
  if (kind == OpKind::kReceive && begun.buffer != nullptr && record.bytes != 0) {
    PlaceCursor(*op, op->buffer);
  } else if (kind == OpKind::kSend) {
    recorder::Store(row.send_progress, SendProgress::kPending);
    op->watcher_call = &row.call.call;
    op->watcher = &row.send_progress;
    thread.last_send = op;
    if (!begun.issued && thread.unsent == nullptr) thread.unsent = TryNew<UnsentQueue>();
    if (!begun.issued && thread.unsent != nullptr) thread.unsent->Push(*op);
  }
  // Last, since from here on it belongs to whichever thread sees it end.
  if (!by_request.TryAdd(KeyOf(begun.request), op)) {
    Report(*op, SendProgress::kUnknown);
    Forget(*op);
    return segment.CountDrop(Drop::kCompletions);
  }
  if (!begun.has_callback || !MayThreadsOverlap()) return;
  std::atomic_thread_fence(std::memory_order_seq_cst);  // Pairs with that in CompleteOrLeave.
  if (const auto left = Leftover::For(begun.request).Take(begun.request, record.time)) {
    Complete(begun.request, *left);
  }
}

void Watch(PendingOp& send, abi::RequestRow& row) {
  recorder::Store(row.send_progress, SendProgress::kPending);
  recorder::Store(send.watcher_call, &row.call);
  recorder::Publish(send.watcher, &row.send_progress);
  if (!MayThreadsOverlap()) return;
  // A thread that has read the old watcher has stopped tracking the send before that.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  void* request = recorder::Load(send.request);
  if (request == nullptr || FindPending(request) != &send) {
    recorder::Store(row.send_progress, SendProgress::kDone);
  }
}

PendingOp* FindPending(void* request) { return by_request.Find(KeyOf(request)); }

bool Complete(void* request, const Outcome& outcome) {
  PendingOp* op = by_request.Erase(KeyOf(request));
  if (op == nullptr) return false;
  if (Thread* thread = UcxThread()) {
    AppendCompletion(*thread, op->record, outcome.status, [&](abi::Record& record) {
      record.flags |= outcome.flags;
      if (kOps[op->record.op].kind != OpKind::kReceive) return;
      record.bytes = outcome.has_bytes ? outcome.bytes : kUnknownBytes;
      if (outcome.has_tag) record.ucx.address = outcome.tag;
    });
  }
  Report(*op, (outcome.flags & kFlagReleased) == 0 ? SendProgress::kDone : SendProgress::kUnknown);
  Forget(*op);
  return true;
}

bool CompleteOrLeave(void* request, const Outcome& outcome) {
  if (Complete(request, outcome)) return true;
  if (!MayThreadsOverlap()) return false;
  // Either Track finds the outcome, or the second try finds what Track has added.
  Leftover::For(request).Put(request, outcome);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!Complete(request, outcome)) return false;
  DiscardLeft(request);
  return true;
}

void DiscardLeft(void* request) { Leftover::For(request).Take(request, 0); }

PendingOp* FindByInnerPointer(const void* pointer) {
  if (pointer == nullptr) return nullptr;
  // Whichever request ends within one request's size above the pointer must contain it.
  if (const size_t known = inner_distance.load(std::memory_order_relaxed)) {
    return by_request.Find(KeyOf(pointer) + known);
  }
  for (size_t distance = sizeof(void*); distance <= request_size; distance += sizeof(void*)) {
    if (PendingOp* op = by_request.Find(KeyOf(pointer) + distance)) {
      inner_distance.store(distance, std::memory_order_relaxed);
      return op;
    }
  }
  return nullptr;
}

PendingOp* FindByPackArgument(const void* argument) {
  if (argument == nullptr || request_size == 0) return nullptr;
  if (PendingOp* op = by_request.Find(KeyOf(argument) + request_size)) return op;
  // Only the frames of the few callers above are known to be readable and to be UCP's.
  constexpr uintptr_t kCallerFrames = 2048;
  const uintptr_t above = KeyOf(argument) - KeyOf(__builtin_frame_address(0));
  if (above > kCallerFrames || above % sizeof(void*) != 0) return nullptr;
  const uintptr_t first = *static_cast<const uintptr_t*>(argument);
  return first + request_size == 0 ? nullptr : by_request.Find(first + request_size);
}

PendingOp* FindReceiveAt(uintptr_t address) {
  PendingOp* receive = address == 0 ? nullptr : by_cursor.Find(address);
  return receive != nullptr && OverlapsAt(receive->buffer) == 0 ? receive : nullptr;
}

void AdvanceReceive(PendingOp& receive, uint64_t bytes) {
  if (receive.request == nullptr || receive.cursor == 0) return;
  const uintptr_t next = receive.cursor + bytes;
  by_cursor.Erase(std::exchange(receive.cursor, 0), &receive);
  const uint64_t size = receive.record.bytes;
  if (size != kUnknownBytes && next - receive.buffer < size) PlaceCursor(receive, next);
}

PendingOp* FindUnsent(Thread& thread, const Unsent& wanted) {
  return thread.unsent == nullptr ? nullptr : thread.unsent->Find(wanted);
}

}  // namespace uctrace::agent::ucp
