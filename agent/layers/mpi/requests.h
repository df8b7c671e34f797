// The requests that the application holds.
#pragma once

#include "agent/layers/cuda/memory.h"
#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/thread_state.h"
#include "agent/record/handle_table.h"

namespace uctrace::agent::mpi {

// What is to be done when a request ends well.
enum Ending : uint8_t {
  kEndsSimply,     // A copy of its record says so.
  kEndsAsReceive,  // Its status is counted on a channel.
  kEndsOtherwise,  // Also any that has no row.
};

// It lies in the segment, unless that has no room. The totals stay exact then too.
struct Request {
  abi::LiveRequest row;
  // A wildcard receive's, to translate its source; or the series that a persistent collective owns.
  Comm* comm;
  Request* next;
  // A library may give a handle to another thread before the wait that ended it has returned. That
  // wait knows its own request by the order in which they were made.
  uint64_t serial;
  Pool<Request>* pool;
  void* slab;
  Request* made_before;  // Among those that have a row.

  Word key() const { return row.handle; }
  bool has_row() const { return slab == nullptr; }
  bool active() const { return row.state != abi::RequestState::kInactive; }
  bool persistent() const { return row.persistent != 0; }
  OpKind kind() const { return kOps[abi::OpOf(row.call)].kind; }
  // On a channel, as a receive that was posted there.
  bool counted() const {
    return (kind() == OpKind::kReceive || kind() == OpKind::kSendReceive) &&
           !kOps[abi::OpOf(row.call)].Has(kTraitMatched);
  }
};

inline constinit HandleTable<Request> requests_by_handle;
inline constinit std::atomic<uint64_t> newest_serial{0};  // It rises only among many threads.
// Open MPI's UCX component returns one static request for all sends that were complete at once.
inline constinit std::atomic<Word> complete_send{0};

// Whether it is a handle that the library gives to every operation that was complete at once.
[[gnu::always_inline]] inline bool IsCompleteHandle(Word handle, bool may_send = true) {
  if (may_send && recorder::Holds(complete_send, handle)) return true;
  return !Likely(handle - library.first_complete_handle >= library.complete_handles);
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

// The pool's next request. Null if there is no room for a row.
[[gnu::cold]] Request* TryFindSpareRow(ThreadState& state);

// Has the layer below show in the row of the next request how its send stands. That may change on
// another thread before the call has returned.
[[gnu::always_inline]] inline void WatchNextRequest(Thread& thread) {
  Request* next = StateOf(thread).requests.Top();
  if (!VeryLikely(next != nullptr) && (next = TryFindSpareRow(StateOf(thread))) == nullptr) return;
  thread.send_state = &next->row.send_state;
  recorder::Store(next->row.send_state, 0);
}

// What a request has that the record of its call does not say.
struct RequestDetails {
  uint64_t number = 0;  // RequestRow's.
  Word buffer = 0;
  Comm* comm = nullptr;  // Request's.
  uint32_t signature = 0;
};

constexpr Ending EndingOf(const OpInfo& op) {
  if (op.kind == OpKind::kReceive && !op.Has(kTraitMatched)) return kEndsAsReceive;
  return op.kind == OpKind::kSend ? kEndsSimply : kEndsOtherwise;
}

[[gnu::always_inline]] inline void FillRequest(Thread& thread, Request& request, const OpInfo& op,
                                               const abi::RingRecord& record, Word handle,
                                               const RequestDetails& details) {
  const bool persistent = op.Has(kTraitPersistent);
  abi::LiveRequest& row = request.row;
  const recorder::ScopedChange change(row.sequence);
  row.state = persistent ? abi::RequestState::kInactive : abi::RequestState::kActive;
  row.cancelled = 0;
  row.ending = EndingOf(op);
  row.persistent = persistent ? 1 : 0;
  row.call = record;
  row.number = details.number;
  row.buffer = details.buffer;
  row.handle = handle;
  if (op.kind != OpKind::kSend || !Likely(thread.send_state == &row.send_state)) row.send_state = 0;
  row.signature = details.signature;
  request.comm = details.comm;
}

// TrackRequest for any thread, and whether or not there is a spare.
bool TrackAnyRequest(Thread& thread, const abi::RingRecord& record, Word handle,
                     const RequestDetails& details);

// After the call that made the request, whose record describes it. Returns whether the operation is
// still to be waited for.
[[gnu::always_inline]] inline bool TrackRequest(Thread& thread, Op op,
                                                const abi::RingRecord& record, Word handle,
                                                const RequestDetails& details) {
  const bool sends = InfoOf(op).kind == OpKind::kSend;
  if (IsCompleteHandle(handle, InfoOf(op).kind != OpKind::kReceive)) return false;
  Pool<Request>& pool = StateOf(thread).requests;
  Request*& chain = requests_by_handle.ChainOf(handle);
  if (!IsSoleThread(&thread) || !VeryLikely(chain == nullptr) ||
      !VeryLikely(pool.Top() != nullptr) ||
      (sends && !VeryLikely(!recorder::Holds(complete_send, 0)))) {
    return TrackAnyRequest(thread, record, handle,
                           {details.number, details.buffer, details.comm, details.signature});
  }
  Request& request = *pool.Top();
  pool.Pop(request);
  request.next = nullptr;
  chain = &request;
  FillRequest(thread, request, InfoOf(op), record, handle, details);
  return true;
}

// The same for the rarer calls.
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
