// The requests that the application holds.
#pragma once

#include "agent/layers/cuda/memory.h"
#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/thread_state.h"
#include "agent/layers/ucp/pending.h"
#include "agent/record/handle_table.h"

namespace uctrace::agent::mpi {

inline constinit HandleTable<Request> requests_by_handle;
inline constinit std::atomic<uint64_t> newest_serial{0};  // It rises only among many threads.
// Open MPI's UCX component returns one static request for all sends that were complete at once.
inline constinit std::atomic<Word> complete_send{0};

// Whether it is a handle that the library gives to every operation that was complete at once.
[[gnu::always_inline]] inline bool IsCompleteHandle(Word handle) {
  return recorder::Holds(complete_send, handle) ||
         !Likely(handle - library.first_complete_handle >= library.complete_handles);
}

// The newest that was made by `serial`. With `take`, it is no longer found unless it is persistent.
[[gnu::always_inline]] inline Request* FindRequest(Thread& thread, Word handle,
                                                   uint64_t serial = UINT64_MAX,
                                                   bool take = false) {
  return requests_by_handle.WithChain(
      &thread, handle, [=](Request * &head) __attribute__((always_inline))->Request * {
        for (Request** link = &head; *link != nullptr; link = &(*link)->next) {
          Request* request = *link;
          if (!Likely(request->row.handle == handle) || !Likely(request->serial <= serial))
            continue;
          if (take && !request->persistent()) *link = request->next;
          return request;
        }
        return nullptr;
      });
}

[[gnu::cold]] Request& FindSpare(ThreadState& state);

// The one that TrackRequest takes, or else the thread's `rowless` one.
[[gnu::always_inline]] inline Request& NextRequest(ThreadState& state) {
  Request* spare = state.requests.Top();
  return VeryLikely(spare != nullptr) ? *spare : FindSpare(state);
}

// What a request has that the record of its call does not say.
struct RequestDetails {
  uint64_t number = 0;  // RequestRow's.
  Word buffer = 0;
  Comm* comm = nullptr;  // Request's.
  uint32_t signature = 0;
  Channel* channel = &no_channel;  // Request's.
};

// For NextRequest. This may come before the call, so that no registers have to keep them.
[[gnu::always_inline]] inline void SetDetails(Request& next, const RequestDetails& details) {
  next.row.number = details.number;
  next.row.buffer = details.buffer;
  next.row.signature = details.signature;
  next.comm = details.comm;
  next.channel = details.channel;
}

constexpr Ending EndingOf(const OpInfo& op) {
  if (op.kind == OpKind::kReceive && !op.Has(kTraitMatched)) return kEndsAsReceive;
  return op.kind == OpKind::kSend ? kEndsSimply : kEndsOtherwise;
}

[[gnu::always_inline]] inline void FillRequest(Thread& thread, Request& request, const OpInfo& op,
                                               const abi::RingRecord& record, Word handle) {
  const bool persistent = op.Has(kTraitPersistent);
  abi::LiveRequest& row = request.row;
  if (op.kind == OpKind::kSend && !persistent && request.has_row()) {
    ucp::ShowSendIn(thread, row.send_state);
  } else {
    row.send_state = 0;
  }
  const recorder::ScopedChange change(row.sequence);
  row.state = persistent ? abi::RequestState::kInactive : abi::RequestState::kActive;
  row.cancelled = 0;
  row.ending = EndingOf(op);
  row.persistent = persistent ? 1 : 0;
  row.call = record;
  row.handle = handle;
}

// TrackRequest for any thread, and whether or not there is a spare.
bool TrackAnyRequest(Thread& thread, const abi::RingRecord& record, Word handle);

// Reads the handle that a call has made. False if it IsCompleteHandle.
[[gnu::always_inline]] inline bool TryReadPending(Op op, Word handle_at, Word& handle) {
  if (!library.HasOpenMpisAbi()) {
    KeepInMemory(library.abi);
    return !IsCompleteHandle(handle = library.HandleAt(handle_at));
  }
  handle = *PointerOf<Word>(handle_at);
  if (InfoOf(op).kind == OpKind::kSend && recorder::Holds(complete_send, handle)) return false;
  return Likely(handle != library.request_empty);
}

// After SetDetails and the call that made the request, whose record describes it. Returns whether
// the operation is still to be waited for.
[[gnu::always_inline]] inline bool TrackRequest(Thread& thread, Op op,
                                                const abi::RingRecord& record, Word handle) {
  const bool sends = InfoOf(op).kind == OpKind::kSend;
  Pool<Request>& pool = StateOf(thread).requests;
  Request*& chain = requests_by_handle.ChainOf(handle);
  if (!IsSoleThread(&thread) || !VeryLikely(chain == nullptr) ||
      !VeryLikely(pool.Top() != nullptr) ||
      (sends && !VeryLikely(!recorder::Holds(complete_send, 0)))) {
    return TrackAnyRequest(thread, record, handle);
  }
  Request& request = *pool.Top();
  pool.Pop(request);
  request.next = nullptr;
  chain = &request;
  FillRequest(thread, request, InfoOf(op), record, handle);
  return true;
}

// All three steps, after one of the rarer calls.
bool TrackOtherRequest(Thread& thread, const abi::RingRecord& record, Word handle_at,
                       const RequestDetails& details);

// The communicators that requests are on, as of its construction.
class CommsOfRequests {
 public:
  CommsOfRequests();
  // True if there was no memory to tell.
  bool Has(uint32_t comm) const {
    return !numbers_ || std::binary_search(numbers_.get(), numbers_.get() + size_, comm);
  }
  size_t rows() const { return rows_; }  // That it has looked at.

 private:
  size_t rows_;
  size_t size_ = 0;
  HeapBuffer<uint32_t> numbers_;
};

// The library has given a persistent request another handle.
[[gnu::cold]] void MoveRequest(Thread& thread, Request& request, Word handle);

// The message that a request stands for, as a record with the op, site and call that started it.
abi::Record RecordOf(const Request& request, uint16_t flags);

// Of a wildcard receive.
[[gnu::always_inline]] inline int32_t SourceOf(const Request& request, int32_t rank) {
  const Comm* on = request.comm;
  const bool same = Likely(on != nullptr) && Likely(on->row->comm == request.row.call.comm);
  return same ? on->peers->WorldRank(rank) : kUnknownPeer;
}

// For one that was taken. Without a status, the outcome is unknown.
void CompleteRequest(Thread& thread, Request& request, const Status* status, int32_t error,
                     uint64_t time);

// It can no longer be found.
[[gnu::always_inline]] inline void Release(ThreadState& state, Request& request) {
  recorder::Store(request.row.state, abi::RequestState::kFree);
  Pool<Request>::GiveBack(request, state.requests);
}

[[gnu::always_inline]] inline void Finish(ThreadState& state, Request& request) {
  if (!request.persistent()) return Release(state, request);
  recorder::Store(request.row.state, abi::RequestState::kInactive);
}

// For MPI_Request_free, and with `keep_persistent` for one whose error has kept its wait from
// returning.
void AbandonRequest(Thread& thread, Word handle, uint64_t serial, bool keep_persistent);

}  // namespace uctrace::agent::mpi
