#include "agent/layers/ucp/operation.h"

#include "recorder/scoped_lock.h"

namespace uctrace::agent::ucp {
namespace {

// Programs have very few.
uint16_t IdOfTagMask(uint64_t mask) {
  if (mask == 0) return 0;
  static pthread_mutex_t masks_mutex = PTHREAD_MUTEX_INITIALIZER;
  static constinit recorder::TableWriter<uint64_t> rows(segment, abi::Table::kTagMasks);
  for (size_t id = 1; id < layer.tag_masks.size(); ++id) {
    if (layer.tag_masks[id] == 0) {
      const recorder::ScopedLock lock(masks_mutex);
      if (layer.tag_masks[id] == 0 && rows.TryAdd(mask).id != id) break;
      if (layer.tag_masks[id] == 0) layer.tag_masks[id] = mask;
    }
    if (layer.tag_masks[id] == mask) return static_cast<uint16_t>(id);
  }
  segment.CountDrop(Drop::kOtherRows);
  return 0;
}

void OpenScope(Thread& thread, Op op, const abi::RingRecord& call, const Operation& operation) {
  const Stamp stamp = thread.MakeStamp();
  thread.scope.time = stamp.time;
  abi::SetOpAndFlags(thread.scope, RecordedOp(op), stamp.flags);
  abi::SetBytes(thread.scope, operation.bytes);
  FillScope(thread, op, call, operation);
  abi::SetUcpOp(thread.scope, IdOf(op));  // `call` may be UCP's too.
  const Endpoint* endpoint =
      operation.ep != nullptr ? EndpointOf(operation.ep) : operation.endpoint;
  if (layer.tag_masks[1] == 0) IdOfTagMask(UINT64_MAX);  // The commonest comes first.
  thread.scope.endpoint = HasTagMask(op) ? IdOfTagMask(operation.tag_mask) : 0;
  if (!HasTagMask(op) && endpoint != nullptr) {
    thread.scope.endpoint = endpoint->id;
    // Messages may take another lane than the one that an endpoint was set up over.
    if (InfoOf(op).kind == OpKind::kSend || endpoint->row->uct_endpoint == 0)
      thread.link = &endpoint->row->uct_endpoint;
  }
  if (!cuda::IsDriverLoaded()) return;
  // Of a list, the first buffer speaks for all.
  const void* buffer = operation.is_list
                           ? static_cast<const ucp_dt_iov_t*>(operation.buffer)->buffer
                           : operation.buffer;
  const cuda::Memory found = cuda::Locate(thread, reinterpret_cast<uintptr_t>(buffer));
  abi::SetMemory(thread.scope, found.memory, found.gpu);
}

[[gnu::always_inline]] inline void NoteReceived(abi::RingRecord& record, uint64_t bytes,
                                                uint64_t tag) {
  record.flags &= ~abi::kHasUnknownBytes;
  abi::SetBytes(record, bytes);
  if (bytes != kUnknownBytes) record.address = tag;
}

[[gnu::always_inline]] inline void NoteArrived(abi::RingRecord& record, void* own_request) {
  ucp_tag_recv_info_t info{};
  const bool known = own_request != nullptr && TryReadReceive(own_request, info);
  NoteReceived(record, known ? info.length : kUnknownBytes, info.sender_tag);
}

[[gnu::always_inline]] inline void EndScope(Thread& thread, const abi::RingRecord& record) {
  thread.ring.Append(record);
  abi::SiteRow& totals = *StateOf(thread).inner_totals[abi::OpOf(record)];
  recorder::Add(totals.count, 1);
  recorder::Add(totals.bytes, record.size & abi::kMostBytes);
  abi::SetHead(thread.scope, 0);
}

// Returns the scope's record with how its call stands. A request in flight is followed.
[[gnu::always_inline]] inline abi::RingRecord NoteResult(Thread& thread, void* result,
                                                         bool has_callback, void* own_request) {
  abi::RingRecord record = thread.scope;
  const auto op = static_cast<Op>(abi::OpOf(record));
  const bool sends = InfoOf(op).kind == OpKind::kSend;
  const bool receives = InfoOf(op).kind == OpKind::kReceive;
  EarlyCompletion& early = StateOf(thread).early;
  if (early.ucp != record.ucp) early.request = nullptr;
  const bool in_flight = IsInFlight(thread, result);
  if (in_flight) Track(thread, sends, result, has_callback);
  // The nbi forms give no request: only a flush says that they are complete.
  if (in_flight || result == UCS_STATUS_PTR(UCS_INPROGRESS)) {
    record.flags |= kFlagInProgress;
    return record;
  }
  if (sends)
    recorder::Store(thread.row->send_state, static_cast<abi::SendState>(SendProgress::kDone));
  if (UCS_PTR_IS_ERR(result)) {
    abi::AddUcxStatus(record, UCS_PTR_STATUS(result));
  } else if (result != nullptr) {
    if (!IsSoleThread(&thread)) DiscardLeft(result);
    if (receives) NoteReceived(record, early.bytes, early.tag);
    abi::AddUcxStatus(record, early.status);
  } else if (receives && op != Op::ucp_am_recv_data_nbx) {
    NoteArrived(record, own_request);
  }
  return record;
}

[[gnu::noinline]] void* RecordOutermost(Thread& thread, Op op, const void* return_address,
                                        const Operation& operation, Forwarder forward) {
  MakeWayFor(thread, op);
  const ScopedOrigin outer(thread, {});
  const Site site = thread.SiteFor(op, return_address);
  PackedCall call(thread, *site.row, &outer);
  abi::RingRecord& shown = call.Begin();
  shown.site = site.id;
  OpenScope(thread, op, shown, operation);
  shown = thread.scope;
  call.EnterAt(shown.time);
  ScopedUnwindGuard guard;
  void* result = forward.call(forward.context);
  guard.Dismiss();
  const abi::RingRecord record =
      NoteResult(thread, result, operation.has_callback, operation.own_request);
  if (call.Return()) call.LeaveAsUcx(record);
  return result;
}

}  // namespace

[[gnu::noinline]] void* CloseAnyScope(Thread& thread, void* result, bool has_callback,
                                      void* own_request) {
  EndScope(thread, NoteResult(thread, result, has_callback, own_request));
  return result;
}

[[gnu::noinline]] void* CloseArrivedReceive(Thread& thread, void* own_request) {
  NoteArrived(thread.scope, own_request);
  EndScope(thread, thread.scope);
  return nullptr;
}

void* RecordAny(Thread& thread, Op op, const void* return_address, const Operation& operation,
                Forwarder forward) {
  if (!IsNested(thread, &forward))
    return RecordOutermost(thread, op, return_address, operation, forward);
  abi::SiteRow*& totals = StateOf(thread).inner_totals[IdOf(op)];
  if (totals == nullptr) totals = thread.SiteFor(op, nullptr).row;
  const ScopedOrigin outer(thread, {});
  OpenScope(thread, op, thread.row->packed_call, operation);
  return CloseAnyScope(thread, forward.call(forward.context), operation.has_callback,
                       operation.own_request);
}

}  // namespace uctrace::agent::ucp
