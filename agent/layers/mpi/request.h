// A request that the application holds.
#pragma once

#include "agent/layers/mpi/channels.h"
#include "agent/record/pool.h"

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
  // For the sole thread: where its message was last counted. That may be another's channel by now.
  Channel* channel = &no_channel;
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
  // It is active, not cancelled, kEndsAsReceive and not persistent.
  [[gnu::always_inline]] bool IsPlainReceive() const {
    static constexpr abi::LiveRequest kPlain{.state = abi::RequestState::kActive,
                                             .ending = kEndsAsReceive};
    constexpr size_t kAt = offsetof(abi::LiveRequest, state);
    return memcmp(reinterpret_cast<const char*>(&row) + kAt,
                  reinterpret_cast<const char*>(&kPlain) + kAt, 4) == 0;
  }
  OpKind kind() const { return kOps[abi::OpOf(row.call)].kind; }
  // On a channel, as a receive that was posted there.
  bool counted() const {
    return (kind() == OpKind::kReceive || kind() == OpKind::kSendReceive) &&
           !kOps[abi::OpOf(row.call)].Has(kTraitMatched);
  }
};

}  // namespace uctrace::agent::mpi
