#include "agent/ucp/pending.h"

#include <array>
#include <atomic>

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
  if (by_cursor.Find(address) == nullptr && by_cursor.TryAdd(address, &receive)) {
    receive.cursor = address;
  } else {
    receive.overlaps = true;
    ++OverlapsAt(receive.buffer);
  }
}

void Forget(PendingOp& op) {
  if (op.cursor != 0) by_cursor.Erase(op.cursor, &op);
  if (op.overlaps) --OverlapsAt(op.buffer);
  op.request = nullptr;
  Thread* thread = current_thread;
  Pool<PendingOp>::GiveBack(op, thread == nullptr ? nullptr : &thread->pending_ops);
}

}  // namespace

void SetRequestSize(size_t bytes) { request_size = bytes; }

PendingOp* Track(Thread& thread, void* request, const abi::Record& record, const void* buffer,
                 const abi::UcpEndpointRow* endpoint, bool issued) {
  PendingOp* op = thread.pending_ops.TryTake();
  if (op == nullptr && allocated < kMostPending) {
    ++allocated;
    op = TryNew<PendingOp>();
  }
  if (op == nullptr) {
    segment.CountDrop(Drop::kCompletions);
    return nullptr;
  }
  *op = {record, request, reinterpret_cast<uintptr_t>(buffer), 0, endpoint, issued};
  op->pool = &thread.pending_ops;
  // A request in the caller's own memory may have been used before without being looked at.
  const auto [stored, stale] = by_request.Insert(KeyOf(request), op);
  if (stale != nullptr) Forget(*stale);
  if (!stored) {
    segment.CountDrop(Drop::kCompletions);
    Forget(*op);
    return nullptr;
  }
  const OpKind kind = kOps[record.op].kind;
  if (kind == OpKind::kReceive && buffer != nullptr && record.bytes != 0) {
    PlaceCursor(*op, op->buffer);
  } else if (kind == OpKind::kSend && !issued) {
    if (thread.unsent == nullptr) thread.unsent = TryNew<UnsentQueue>();
    if (thread.unsent != nullptr) thread.unsent->Push(*op);
  }
  return op;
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
    if (op->watcher != nullptr && *op->watcher_call == op->record.call) {
      const bool seen = (outcome.flags & kFlagReleased) == 0;
      recorder::Store(*op->watcher, seen ? SendProgress::kDone : SendProgress::kUnknown);
    }
  }
  Forget(*op);
  return true;
}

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
