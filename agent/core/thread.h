// A recorded thread: its ring, its row, its call sites, and what links the layers.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/core/known_poll.h"
#include "agent/core/local_map.h"
#include "agent/core/ops.h"
#include "agent/core/pool.h"
#include "agent/core/recording.h"
#include "agent/core/shortcut.h"
#include "recorder/clock.h"
#include "recorder/ring_writer.h"

namespace uctrace::agent {

namespace cuda {
struct ThreadState;
}
namespace mpi {
struct Request;
struct ThreadState;
}  // namespace mpi
namespace ucp {
struct PendingOp;
class UnsentQueue;
}  // namespace ucp
namespace uct {
struct CompletionProxy;
}

// What a point-to-point call's arguments came to when its site last ran. Most sites repeat them.
struct Route {
  uint64_t comm_handle = 0;
  uint64_t type_handle = 0;
  uint64_t peer_and_tag = 0;
  uint64_t epoch = 0;  // Valid while no communicator or datatype has been freed.
  uint64_t type_size = 0;
  abi::ChannelRow* channel = nullptr;
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint16_t flags = 0;
};

struct Site {
  abi::SiteRow* row = nullptr;
  uint32_t id = 0;
  Route route;
};

// The application's call and the UCP operation that something belongs to.
struct Origin {
  uint32_t site = 0;
  uint32_t call = 0;
  uint32_t ucp = 0;
  uint16_t ucp_op = 0;  // 0 if there is no UCP operation.
  uint16_t flags = 0;
};

// The UCP operation on whose behalf UCX is working now. It is saved and restored by value, so that
// a jump out of a callback leaves no dangling pointer.
struct UcpScope {
  Origin origin;
  abi::UcpEndpointRow* unlinked = nullptr;  // Its endpoint, if that still lacks a UCT endpoint.
};

// A completion callback that ran before the call that it belongs to had returned its request.
struct EarlyCompletion {
  void* request = nullptr;
  int32_t status = 0;
  uint64_t bytes = 0;
  uint64_t tag = 0;
};

// A thread slot. It is never freed: when its thread ends, the next new one takes it over.
struct Thread {
  explicit Thread(uint32_t number) : slot(number), site_rows(segment, abi::Table::kSites, number) {}

  [[gnu::always_inline]] uint64_t Now() const { return recorder::ReadTicks(clock); }

  [[gnu::always_inline]] Site& SiteFor(Op op, const void* return_address) {
    Site* site = sites.Find(reinterpret_cast<uintptr_t>(return_address), IdOf(op));
    if (site != nullptr) [[likely]]
      return *site;
    return AddSite(op, return_address);
  }

  // A site that SiteFor finds by `key`, which need not be its address. Null if there is no room.
  Site* TryAddSite(uintptr_t key, const abi::SiteRow& fresh);

  // For a UCP call inside another call.
  [[gnu::always_inline]] void AppendInner(const abi::Record& record, abi::SiteRow& totals) {
    ring.Append(record);
    recorder::Add(totals.count, 1);
    if (record.bytes != kUnknownBytes) recorder::Add(totals.bytes, record.bytes);
  }

  abi::ThreadRow* row = nullptr;
  recorder::RingWriter ring;
  uintptr_t frame = 0;  // A stack address in the wrapper of the current call; 0 outside calls.
  // The current call's or UCP operation's time, until a first small operation has reused it.
  uint64_t reusable_time = 0;
  uint32_t calls = 0;
  uint32_t ucp_calls = 0;
  abi::Clock clock = abi::Clock::kMonotonicNs;
  const uint32_t slot;
  mpi::ThreadState* mpi = nullptr;  // Set once the thread has called an MPI of a known ABI.
  LocalMap<Site> sites;
  UcpScope scope;
  // While the current call's error handler runs: what to do if the call is settled unfinished.
  void (*take_back)(Thread& thread) = nullptr;

  int32_t poll_stride = 1;     // One poll in so many is timed.
  int32_t poll_countdown = 0;  // The poll that takes it to 0 or below is.
  uint32_t wary_polls = 0;     // So many more are all timed.

  // Only a later reusable_time is reused: in a traced process none, and so no shortcut is learned.
  uint64_t reuse_above = 0;
  uint64_t uct_operations = 0;          // That a transport accepted.
  const void* forwarding = nullptr;     // An endpoint that may pass its operation to another.
  ucp::PendingOp* last_send = nullptr;  // The current call's send, if UCP has not finished it.
  EarlyCompletion early;
  Pool<ucp::PendingOp> pending_ops;
  ucp::UnsentQueue* unsent = nullptr;
  Pool<uct::CompletionProxy> proxies;
  uint64_t proxies_made = 0;
  std::array<abi::SiteRow*, EndOf(Layer::kUcp)> inner_totals{};  // UCP calls inside other calls.

  recorder::TableWriter<abi::SiteRow> site_rows;
  abi::SiteRow uncounted_row{};
  Site uncounted{&uncounted_row};
  Thread* next_ended = nullptr;
  std::array<KnownPoll, abi::kMaxPolls> known_polls;  // As ThreadRow::polls.

  cuda::ThreadState* cuda = nullptr;
  LocalMap<abi::TrafficRow> gpu_traffic;  // By UCT endpoint, op and place.

 private:
  Site& AddSite(Op op, const void* return_address);
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Thread* current_thread;

enum class Role : uint8_t {
  kApplication,
  kHelper,  // Such as UCX's own thread. It gets a small ring.
};

// Gives the calling thread a slot for this role. Null if it is not recorded.
Thread* AttachThread(Role role);

// For the UCX layers. In an MPI program, a thread that is first seen there is a helper.
Thread* AttachUcxThread();

[[gnu::always_inline]] inline Thread* UcxThread() {
  LeaveAnyShortcut();
  Thread* thread = current_thread;
  if (thread != nullptr) [[likely]]
    return thread;
  return AttachUcxThread();
}

// Puts a scope in force until it ends.
class ScopedUcpScope {
 public:
  [[gnu::always_inline]] ScopedUcpScope(Thread& thread, const UcpScope& scope)
      : thread_(thread), outer_(std::exchange(thread.scope, scope)) {}
  [[gnu::always_inline]] ~ScopedUcpScope() { thread_.scope = outer_; }
  ScopedUcpScope(const ScopedUcpScope&) = delete;
  ScopedUcpScope& operator=(const ScopedUcpScope&) = delete;

 private:
  Thread& thread_;
  UcpScope outer_;
};

// A UCP endpoint has the same peer as the first UCT endpoint that is used on its behalf.
inline void LinkUcpEndpoint(Thread& thread, uint32_t uct_endpoint) {
  if (thread.scope.unlinked == nullptr) [[likely]]
    return;
  recorder::Store(std::exchange(thread.scope.unlinked, nullptr)->uct_endpoint, uct_endpoint);
}

// Writes the end of a UCP or UCT operation that began with this record. `amend` adds its results.
template <typename Amend>
void AppendCompletion(Thread& thread, const abi::Record& begun, int32_t status, Amend amend) {
  abi::Record& record = thread.ring.Begin();
  record = begun;
  record.time = thread.Now();
  record.flags = (begun.flags & (kFlagLater | kFlagOriginUnknown)) | kFlagCompletion;
  record.status = status;
  amend(record);
  thread.ring.Commit();
}

// For a thread that ends, and for the child of a fork.
void ForgetThread();

}  // namespace uctrace::agent
