#include "agent/layers/mpi/requests.h"

#include "agent/layers/mpi/gpu_buffers.h"
#include "agent/layers/mpi/retries.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint16_t kWildcardFlags = kFlagAnySource | kFlagAnyTag;
constexpr uint32_t kRequestCap = 1 << 18;
// So many threads may be about to say how their requests of one handle ended.
constexpr int kMostSuperseded = 64;

std::atomic<uint32_t> rows_made{0};
std::atomic<Request*> newest_row{nullptr};

void SetState(Request& request, abi::RequestState state) {
  recorder::Store(request.row.state, state);
}

// Whether it takes a message will never be known.
void GiveUp(Thread& thread, const Request& request) {
  if (request.active() && request.counted())
    TakeBackReceive(StateOf(thread), RecordOf(request, 0), true);
}

void Discard(Thread& thread, Request& request) {
  GiveUp(thread, request);
  if (request.comm != nullptr && request.kind() == OpKind::kCollective) Retire(*request.comm);
  Release(StateOf(thread), request);
}

// `record` has the request's message as it was posted, and gets what became of it.
void CountOutcome(ThreadState& state, const Request& request, const Status* status, int32_t error,
                  abi::Record& record) {
  const abi::LiveRequest& row = request.row;
  const OpKind kind = request.kind();
  const bool cancelled = row.cancelled != 0 && status != nullptr && status->cancelled;
  if (cancelled) record.flags |= kFlagCancelled;
  if (kind == OpKind::kSend && cancelled) TakeBackSend(state, record);
  if (kind != OpKind::kReceive && kind != OpKind::kSendReceive) return;
  const bool from_nobody = record.mpi.peer == kNullPeer;
  // MPICH leaves the status of MPI_Isendrecv empty.
  const bool blank = kind == OpKind::kSendReceive && !library.is_open_mpi && !from_nobody;
  record.mpi.extra = record.bytes;
  if (blank && error == 0 && (record.flags & kWildcardFlags) == 0) {
    record.bytes = kUnknownBytes;
    CountReceived(state.channels.Of(record.mpi), 0, row.signature);
  } else if (blank || status == nullptr || error != 0 || cancelled) {
    if (request.counted()) TakeBackReceive(state, record, !cancelled);
    record.bytes = cancelled ? 0 : kUnknownBytes;
    return;
  } else if (from_nobody || !request.counted()) {
    record.bytes = from_nobody ? 0 : status->bytes;
    return;
  } else {
    if (record.mpi.peer == kAnyPeer) record.mpi.peer = SourceOf(request, status->source);
    record.mpi.tag = status->tag;
    record.bytes = status->bytes;
    CountReceived(state.channels.Of(record.mpi), status->bytes, row.signature);
  }
  if (IsOnCuda(record)) CountGpuReceive(state, record, row.number);
}

// An earlier request with this handle is over. Either another thread's wait has ended it and has
// yet to say so, or it has ended in a call that was not recorded.
void Link(Thread& thread, Request& newest) {
  int kept = IsSoleThread(&thread) ? 0 : kMostSuperseded;
  if (kept != 0) newest.serial = ++newest_serial;
  Request* stale =
      requests_by_handle.WithChain(&thread, newest.key(), [&](Request*& head) -> Request* {
        newest.next = std::exchange(head, &newest);
        for (Request** link = &newest.next; *link != nullptr; link = &(*link)->next) {
          Request* earlier = *link;
          if (earlier->key() != newest.key()) continue;
          if (kept-- == 0 || earlier->persistent()) {
            *link = earlier->next;
            return earlier;
          }
          SetState(*earlier, abi::RequestState::kSuperseded);
        }
        return nullptr;
      });
  if (stale != nullptr) Discard(thread, *stale);
}

bool LearnCompleteSend(Thread& thread, Word handle) {
  const bool is_done =
      abi::ProgressOf(recorder::Load(thread.row->send_state)) == SendProgress::kDone;
  if (library.is_open_mpi && !is_done) return false;
  const bool is_static = library.is_open_mpi && ExtentOf(PointerOf<void>(handle)).end != 0;
  complete_send = is_static ? handle : library.request_null;
  recorder::Store(segment.header().void_requests[2], complete_send);
  return is_static;
}

Request* TryFindSpareRow(ThreadState& state) {
  if (Request* spare = state.requests.Peek()) return spare;
  if (rows_made >= ScaledCap(kRequestCap)) return nullptr;
  Request* request = state.request_rows.TryAdd({.pool = &state.requests}).row;
  if (request == nullptr) return nullptr;
  ++rows_made;
  request->made_before = newest_row;
  while (!newest_row.compare_exchange_weak(request->made_before, request)) {
  }
  state.requests.Push(*request);
  return request;
}

}  // namespace

Request& FindSpare(ThreadState& state) {
  Request* spare = TryFindSpareRow(state);
  return spare != nullptr ? *spare : state.rowless;
}

CommsOfRequests::CommsOfRequests() : rows_(rows_made), numbers_(rows_ + 1) {
  if (!numbers_) return;
  for (const Request* request = newest_row; request != nullptr && size_ < rows_;
       request = request->made_before) {
    if (recorder::Load(request->row.state) != abi::RequestState::kFree)
      numbers_.get()[size_++] = recorder::Load(request->row.call.comm);
  }
  std::sort(numbers_.get(), numbers_.get() + size_);
}

bool TrackAnyRequest(Thread& thread, const abi::RingRecord& record, Word handle) {
  const OpInfo& op = kOps[abi::OpOf(record)];
  const bool sends = op.kind == OpKind::kSend && !op.Has(kTraitPersistent);
  if (sends && complete_send == 0 && LearnCompleteSend(thread, handle)) return false;
  Pool<Request>& pool = StateOf(thread).requests;
  Request* request = pool.Top();
  if (request != nullptr) {
    pool.Pop(*request);
  } else {
    segment.CountDrop(Drop::kRequests);
    if ((request = pool.TryMakeForOnce()) == nullptr) return true;
    const Request& details = StateOf(thread).rowless;
    request->row = details.row;
    request->comm = details.comm;
  }
  request->row.waiter = 0;
  FillRequest(thread, *request, op, record, handle);
  if (!request->has_row()) request->row.ending = kEndsOtherwise;
  Link(thread, *request);
  return true;
}

bool TrackOtherRequest(Thread& thread, const abi::RingRecord& record, Word handle_at,
                       const RequestDetails& details) {
  const Word handle = library.HandleAt(handle_at);
  if (handle == library.request_null || IsCompleteHandle(handle)) return false;
  SetDetails(NextRequest(StateOf(thread)), details);
  return TrackAnyRequest(thread, record, handle);
}

abi::Record RecordOf(const Request& request, uint16_t flags) {
  abi::Record record = abi::Unpack(request.row.call);
  record.flags = flags | (record.flags & kWildcardFlags);
  record.mpi.reduction = Reduction::kNone;
  record.mpi.extra = request.kind() == OpKind::kCollective ? request.row.number : 0;
  return record;
}

void MoveRequest(Thread& thread, Request& request, Word handle) {
  if (requests_by_handle.Take(&thread, request.key()) == nullptr) return;
  recorder::Store(request.row.handle, handle);
  if (Request* stale = requests_by_handle.Put(&thread, request)) Discard(thread, *stale);
}

void CompleteRequest(Thread& thread, Request& request, const Status* status, int32_t error,
                     uint64_t time) {
  abi::Record record = RecordOf(request, kFlagCompletion);
  record.time = time;
  record.status = error;
  CountOutcome(StateOf(thread), request, status, error, record);
  thread.Append(record);
  if ((record.flags & kFlagCancelled) != 0 && request.kind() != OpKind::kSend) {
    NoteCancelledReceive(thread, request);
  }
  Finish(StateOf(thread), request);
}

void AbandonRequest(Thread& thread, Word handle, uint64_t serial, bool keep_persistent) {
  Request* request = FindRequest(thread, handle, serial, /*take=*/true);
  if (request == nullptr) return;
  if (request->persistent() && keep_persistent) {
    GiveUp(thread, *request);
    return SetState(*request, abi::RequestState::kInactive);
  }
  if (request->persistent()) requests_by_handle.Take(&thread, handle);
  Discard(thread, *request);
}

}  // namespace uctrace::agent::mpi
