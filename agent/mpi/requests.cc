#include "agent/mpi/requests.h"

#include <atomic>

#include "agent/core/handle_map.h"
#include "agent/core/symbols.h"
#include "agent/mpi/channels.h"
#include "agent/mpi/retries.h"
#include "agent/ucp/pending.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint32_t kRowCap = 10240;
constexpr uint32_t kMostRequests = 1 << 19;

constinit HandleMap<Request, 15> by_handle;
std::atomic<uint32_t> allocated{0};
std::atomic<Word> complete_send{0};
std::atomic<bool> looked_for_complete_send{false};

// Open MPI's UCX component returns one static request for all sends that were complete at once.
void LearnCompleteSend(Word handle) {
  if (!library.is_open_mpi || looked_for_complete_send.load(std::memory_order_relaxed)) return;
  looked_for_complete_send = true;
  if (ExtentOf(PointerOf<void>(handle)).end != 0) complete_send = handle;
}

Request* TryMake(ThreadState& state) {
  if (Request* spare = state.requests.TryTake()) [[likely]]
    return spare;
  Request* request = allocated < kMostRequests ? TryNew<Request>() : nullptr;
  if (request == nullptr) return nullptr;
  if (++allocated <= ScaledCap(kRowCap)) request->row = state.request_rows.TryAdd({}).row;
  request->has_row = request->row != nullptr;
  if (!request->has_row) request->row = TryNew<abi::RequestRow>();
  request->pool = &state.requests;
  if (request->row != nullptr) return request;
  free(request);
  return nullptr;
}

void SetState(Request& request, abi::RequestState state) {
  abi::RequestRow& row = *request.row;
  const recorder::ScopedChange change(row.sequence);
  row.state = state;
  row.cancelled = 0;
  row.waiter = request.waiter = 0;
}

void Recycle(Thread& thread, Request& request) {
  if (request.comm != nullptr && request.op().kind == OpKind::kCollective) Retire(*request.comm);
  SetState(request, abi::RequestState::kFree);
  Pool<Request>::GiveBack(request, &thread.mpi->requests);
}

void Release(Thread& thread, Request& request) {
  by_handle.Erase(request.handle, &request);
  Recycle(thread, request);
}

bool IsReceive(const Request& request) {
  return request.op().kind == OpKind::kReceive || request.op().kind == OpKind::kSendReceive;
}

bool IsChannelReceive(const Request& request) {
  return IsReceive(request) && !request.op().Has(kTraitMatched);
}

abi::ChannelRow& ChannelOf(Thread& thread, const abi::RequestRow& row) {
  return ChannelFor(*thread.mpi, row.comm, row.peer, row.tag);
}

// Whether it takes a message will never be known.
void GiveUpReceive(Thread& thread, const Request& request) {
  if (request.active() && IsChannelReceive(request)) {
    TakeBackReceive(ChannelOf(thread, *request.row), true);
  }
}

void CountCompletion(Thread& thread, const Request& request, const Status* status, int32_t error,
                     abi::Record& record) {
  const abi::RequestRow& row = *request.row;
  const bool cancelled = row.cancelled != 0 && status != nullptr && status->cancelled;
  if (cancelled) record.flags |= kFlagCancelled;
  if (request.op().kind == OpKind::kSend) {
    if (cancelled) TakeBackSend(*thread.mpi, ChannelOf(thread, row), record);
  } else if (!IsReceive(request)) {
    return;
  } else if (request.op().kind == OpKind::kSendReceive && error == 0 && !library.is_open_mpi &&
             row.peer != kNullPeer) {
    // MPICH leaves the status of MPI_Isendrecv empty.
    record.mpi.extra = std::exchange(record.bytes, kUnknownBytes);
    abi::ChannelRow& channel = ChannelOf(thread, row);
    if (row.peer == kAnyPeer || row.tag == kAnyTag) {
      TakeBackReceive(channel, true);
    } else {
      recorder::Add(channel.received, 1);
      if (IsOnCuda(record)) CountGpuReceive(*thread.mpi, record, row.number);
    }
  } else if (status == nullptr || error != 0 || cancelled) {
    if (IsChannelReceive(request)) TakeBackReceive(ChannelOf(thread, row), !cancelled);
    record.mpi.extra = std::exchange(record.bytes, cancelled ? 0 : kUnknownBytes);
  } else if (row.peer == kNullPeer || !IsChannelReceive(request)) {
    record.mpi.extra = std::exchange(record.bytes, row.peer == kNullPeer ? 0 : status->bytes);
  } else {
    if (row.peer == kAnyPeer) {
      const bool same = request.comm != nullptr && request.comm->row->comm == row.comm;
      record.mpi.peer = PeerOf(same ? request.comm : nullptr, status->source);
    }
    record.mpi.tag = status->tag;
    const bool wild = row.peer == kAnyPeer || row.tag == kAnyTag;
    CountReceived(*thread.mpi, wild ? thread.mpi->no_channel : ChannelOf(thread, row), row.number,
                  status->bytes, record);
  }
}

}  // namespace

bool IsCompleteHandle(Word handle) {
  if (!library.is_open_mpi) return handle >> 30 == 1;  // MPICH's built-in objects.
  return handle == library.request_empty || handle == complete_send.load(std::memory_order_relaxed);
}

Request* FindRequest(Word handle) { return by_handle.Find(handle); }

bool TrackMessage(Thread& thread, const abi::Record& record, Word handle, uint64_t number,
                  Comm* comm, Word buffer) {
  const OpInfo& op = kOps[record.op];
  const bool sends = op.kind == OpKind::kSend && !op.Has(kTraitPersistent);
  if (handle == library.request_null || IsCompleteHandle(handle)) return false;
  if (sends && thread.row->send_progress == SendProgress::kDone) {
    LearnCompleteSend(handle);
    if (IsCompleteHandle(handle)) return false;
  }
  Request* request = TryMake(*thread.mpi);
  if (request == nullptr || !request->has_row) segment.CountDrop(Drop::kRequests);
  if (request == nullptr) return true;
  request->claimed = false;
  request->place = cuda::Place::Of(record.mpi);
  request->handle = handle;
  request->comm = comm;
  abi::RequestRow& row = *request->row;
  {
    const recorder::ScopedChange change(row.sequence);
    const auto state =
        op.Has(kTraitPersistent) ? abi::RequestState::kInactive : abi::RequestState::kActive;
    row = {row.sequence,
           record.op,
           state,
           0,
           0,
           record.time,
           record.bytes,
           record.site,
           record.call,
           record.mpi.comm,
           record.mpi.peer,
           record.mpi.tag,
           SendProgress::kUnknown,
           number,
           buffer};
  }
  if (sends) WatchSend(thread, row);
  // An earlier request with this handle is over. If another thread's wait ended it, that thread has
  // yet to hear of it; else it was a shared handle, or ended in a call that was not recorded.
  if (Request* earlier = by_handle.Find(handle)) [[unlikely]] {
    // Asked first: once it is erased, that thread may release it and use it again at any moment.
    const bool claimed = earlier->claimed;
    if (by_handle.Erase(handle, earlier) != nullptr && !claimed) {
      GiveUpReceive(thread, *earlier);
      Recycle(thread, *earlier);
    }
  }
  if (!by_handle.TryAdd(handle, request)) {
    segment.CountDrop(Drop::kRequests);
    Recycle(thread, *request);
  }
  return true;
}

void MoveRequest(Request& request, Word handle) {
  if (handle == request.handle) return;
  by_handle.Erase(std::exchange(request.handle, handle), &request);
  by_handle.Insert(handle, &request);
}

void WatchSend(Thread& thread, abi::RequestRow& row) {
  const SendProgress progress = recorder::Load(thread.row->send_progress);
  if (progress == SendProgress::kPending && thread.last_send != nullptr) {
    ucp::Watch(*thread.last_send, row);
  } else if (progress == SendProgress::kDone) {
    recorder::Store(row.send_progress, progress);
  }
}

void Describe(const Request& request, uint16_t flags, abi::Record& record) {
  const abi::RequestRow& row = *request.row;
  record.time = row.time;
  record.op = row.op;
  record.flags =
      flags | (row.peer == kAnyPeer ? kFlagAnySource : 0) | (row.tag == kAnyTag ? kFlagAnyTag : 0);
  record.status = 0;
  record.site = row.site;
  record.call = row.call;
  record.bytes = row.bytes;
  record.mpi = {0, row.comm, row.peer, row.tag};
  request.place.Mark(record.mpi);
  if (request.op().kind == OpKind::kCollective) record.mpi.extra = row.number;
}

void CompleteRequest(Call& call, Request& request, const Status* status, int32_t error) {
  Thread& thread = call.thread();
  abi::Record& record = thread.ring.Begin();
  Describe(request, kFlagCompletion, record);
  record.time = call.end();
  record.status = error;
  CountCompletion(thread, request, status, error, record);
  const bool cancelled = (record.flags & kFlagCancelled) != 0;
  thread.ring.Commit();
  if (cancelled && IsReceive(request)) [[unlikely]]
    NoteCancelledReceive(thread, request);
  if (request.op().Has(kTraitPersistent)) {
    SetState(request, abi::RequestState::kInactive);
    request.claimed = false;
  } else {
    Release(thread, request);
  }
}

void AbandonRequest(Thread& thread, Request& request) {
  GiveUpReceive(thread, request);
  Release(thread, request);
}

void DropFailedRequest(Thread& thread, Request& request) {
  if (!request.op().Has(kTraitPersistent)) return AbandonRequest(thread, request);
  GiveUpReceive(thread, request);
  SetState(request, abi::RequestState::kInactive);
  request.claimed = false;
}

}  // namespace uctrace::agent::mpi
