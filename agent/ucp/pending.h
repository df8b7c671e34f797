// UCP operations that are in flight, and finding the one that a later UCT operation belongs to.
#pragma once

#include <cstddef>
#include <cstdint>

#include "agent/core/thread.h"

namespace uctrace::agent::ucp {

struct PendingOp {
  abi::Record record{};
  void* request = nullptr;  // Null once it is over.
  uintptr_t buffer = 0;
  uintptr_t cursor = 0;  // A receive: where its next fragment will land, if that is known.
  const abi::UcpEndpointRow* endpoint = nullptr;
  bool issued = false;        // A transport has taken some of it.
  bool overlaps = false;      // A receive into a buffer that another one has as well.
  bool has_callback = false;  // The agent will hear of its completion.
  bool settling = false;      // The agent is asking UCP how it ended.
  // A send: where MPI's row shows its progress, for as long as `*watcher_call` is record.call.
  // Once it is tracked, only Watch may change them.
  SendProgress* watcher = nullptr;
  const uint32_t* watcher_call = nullptr;
  Pool<PendingOp>* pool = nullptr;
  PendingOp* next_spare = nullptr;
};

// The bytes of UCP's own part of a request, which lies just below the pointer that users get.
void SetRequestSize(size_t bytes);

// An operation whose call has just returned a request.
struct Begun {
  void* request;
  const void* buffer;
  const abi::UcpEndpointRow* endpoint;
  bool issued;
  bool has_callback;
};

// Follows it, and a send also in the thread's row. Another thread may end it at any moment.
void Track(Thread& thread, const abi::Record& record, const Begun& begun);

// Shows the progress of the thread's last send in this row instead.
void Watch(PendingOp& send, abi::RequestRow& row);

PendingOp* FindPending(void* request);

struct Outcome {
  int32_t status = 0;
  uint16_t flags = 0;
  bool has_bytes = false;
  bool has_tag = false;
  uint64_t bytes = 0;
  uint64_t tag = 0;
};

// Records the completion. False if the request is not tracked.
bool Complete(void* request, const Outcome& outcome);

// The same for a callback, which may run before another thread's call has returned the request.
// The outcome is then left for that thread's Track.
bool CompleteOrLeave(void* request, const Outcome& outcome);

// For a call whose own thread has heard of the completion, and which therefore tracks nothing.
void DiscardLeft(void* request);

// Each of these answers only if the evidence admits one operation, and else returns null.

// From a pointer into its request, which is where UCP keeps a uct_completion_t.
PendingOp* FindByInnerPointer(const void* pointer);

// From the argument of a pack callback: the request, or a struct on the stack that starts with it.
PendingOp* FindByPackArgument(const void* argument);

// The receive whose next fragment lands at this address. UCP fetches it with a request of its own.
PendingOp* FindReceiveAt(uintptr_t address);
void AdvanceReceive(PendingOp& receive, uint64_t bytes);

// What a short operation tells of the queued send that it carries or announces.
struct Unsent {
  uint64_t tag = 0;
  uint32_t uct_endpoint = 0;
  uintptr_t buffer = 0;
  uint64_t bytes = kUnknownBytes;  // If it is known, the buffer is not.

  bool Fits(const PendingOp& send) const {
    return send.record.ucx.address == tag &&
           (bytes == kUnknownBytes ? send.buffer == buffer : send.record.bytes == bytes);
  }
};
PendingOp* FindUnsent(Thread& thread, const Unsent& wanted);

}  // namespace uctrace::agent::ucp
