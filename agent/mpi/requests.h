// The requests that the application holds.
#pragma once

#include <cstdint>
#include <span>

#include "agent/core/call.h"
#include "agent/cuda/place.h"
#include "agent/mpi/comms.h"
#include "agent/mpi/thread_state.h"

namespace uctrace::agent::mpi {

struct Request {
  abi::RequestRow* row = nullptr;
  bool has_row = false;  // Else `row` is private memory: the totals stay exact without the table.
  bool claimed = false;  // A wait or test has it, and will release it if it ends.
  cuda::Place place;
  Word handle = 0;
  uint64_t waiter = 0;  // As in the row, one load nearer.
  // A wildcard receive's, to translate its source; or the series that a persistent collective owns.
  Comm* comm = nullptr;
  Pool<Request>* pool = nullptr;
  Request* next_spare = nullptr;

  const OpInfo& op() const { return kOps[row->op]; }
  bool active() const { return row->state == abi::RequestState::kActive; }
};

// What the thread's current wait, or run of polls, marks its requests with.
inline uint64_t WaiterOf(const Thread& thread) {
  return uint64_t{thread.slot} << 32 | thread.row->wait_mark;
}

inline void Unclaim(Awaited& awaited) {
  for (Request* request : std::span(awaited.requests, std::exchange(awaited.count, 0))) {
    if (request != nullptr) request->claimed = false;
  }
}

// Whether it is a handle that the library gives to every operation that was complete at once.
bool IsCompleteHandle(Word handle);

Request* FindRequest(Word handle);

// After the call that made the request, whose record describes it. `number` and `buffer` are
// RequestRow's, and `comm` is Request's. Returns whether the operation is still to be waited for.
bool TrackMessage(Thread& thread, const abi::Record& record, Word handle, uint64_t number,
                  Comm* comm, Word buffer);

inline bool TrackRequest(Call& call, Word handle, uint64_t number, Comm* comm, Word buffer) {
  return TrackMessage(call.thread(), call.record(), handle, number, comm, buffer);
}

// The library has changed the request's handle, or perhaps not.
void MoveRequest(Request& request, Word handle);

// Has the request's row show what UCP says of the send that the current call has just started.
void WatchSend(Thread& thread, abi::RequestRow& row);

// The message that a request stands for, as a record with the op, site and call that started it.
void Describe(const Request& request, uint16_t flags, abi::Record& record);

// Records its end, which `call` has seen, and releases it unless it is persistent. Without a
// status, the outcome is unknown.
void CompleteRequest(Call& call, Request& request, const Status* status, int32_t error);

// For MPI_Request_free.
void AbandonRequest(Thread& thread, Request& request);

// For one whose error has kept its wait from returning.
void DropFailedRequest(Thread& thread, Request& request);

}  // namespace uctrace::agent::mpi
