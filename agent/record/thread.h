// A recorded thread: its ring, its row, its call sites, and what links the layers.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/ops.h"
#include "agent/record/local_map.h"
#include "agent/runtime/recording.h"
#include "recorder/clock.h"
#include "recorder/packing.h"
#include "recorder/ring_writer.h"

namespace uctrace::agent {

namespace cuda {
struct ThreadState;
}
namespace mpi {
struct ThreadState;
}
namespace ucp {
struct ThreadState;
}

struct Site {
  abi::SiteRow* row = nullptr;
  uint32_t id = 0;
};

[[gnu::always_inline]] inline uint64_t KeyOfSite(Op op, const void* return_address) {
  return (reinterpret_cast<uintptr_t>(return_address) << abi::kOpBits) + IdOf(op);
}

// A thread slot. It is never freed: when its thread ends, the next new one takes it over.
struct Thread {
  explicit Thread(uint32_t number) : slot(number), site_rows(segment, abi::Table::kSites, number) {}

  [[gnu::always_inline]] uint64_t Now() const { return recorder::ReadTicks(clock); }

  // Of the current call, or else the last one.
  abi::Record LastCall() const { return abi::Unpack(row->packed_call); }

  // For what happens inside a call. A clock read costs more than a small operation's record, so
  // those share a time until something may have taken long.
  [[gnu::always_inline]] void Stamp(abi::RingRecord& record, uint16_t flags) {
    record.time = reusable_time;
    record.flags = flags | kFlagTimeReused;
    if (reusable_time > reuse_above) [[likely]]
      return;
    record.time = Now();
    record.flags = flags & ~kFlagTimeReused;
    if (frame != 0) reusable_time = record.time;
  }

  [[gnu::always_inline]] const Site& SiteFor(Op op, const void* return_address) {
    const uint64_t key = KeyOfSite(op, return_address);
    RecentSite& recent = recent_sites[static_cast<uint32_t>(key) * 0x9e3779b9 >> 24];
    if (recent.key == key) [[likely]]
      return recent.site;
    return FindSite(op, return_address, recent);
  }

  // Whether the layers below work for an operation now.
  [[gnu::always_inline]] bool HasScope() const { return scope.site > abi::kIdMask; }

  // A site that SiteFor finds by `key`, which need not be its address. Null if there is no room.
  Site* TryAddSite(uintptr_t key, const abi::SiteRow& fresh);

  // For slow paths. The others write packed records.
  void Append(const abi::Record& record);

  abi::ThreadRow* row = nullptr;
  recorder::RingWriter<abi::RingRecord> ring;
  uintptr_t frame = 0;  // A stack address in the wrapper of the current call; 0 outside calls.
  uint64_t reusable_time = 0;  // 0 if there is none.
  uint64_t reuse_above = 0;    // In a traced process, no time is reused.
  uint32_t calls = 0;
  abi::Clock clock = abi::Clock::kMonotonicNs;
  // The last MPI call has found nothing to do before it began, and nothing has come up since.
  bool plain = false;
  // The record of the UCP operation on whose behalf the layers below are working, which they take
  // their origin from. If its op is 0, no caller up the stack needs any of it back.
  abi::RingRecord scope{};
  uint32_t* link = nullptr;  // Gets the first transport endpoint that is used in the scope.
  abi::SendState* send_state = nullptr;  // Where a lower layer shows how the call's send stands.
  mpi::ThreadState* mpi = nullptr;       // Set once the thread has called an MPI of a known ABI.
  ucp::ThreadState* ucx = nullptr;
  cuda::ThreadState* cuda = nullptr;

  int32_t poll_stride = 1;     // One poll in so many is timed.
  int32_t poll_countdown = 0;  // The poll that takes it to 0 or below is.
  uint32_t wary_polls = 0;     // So many more are all timed.
  const uint32_t slot;
  // While the current call's error handler runs: what to do if the call is never finished.
  void (*take_back)(Thread& thread) = nullptr;

  LocalMap<Site> sites;
  recorder::TableWriter<abi::SiteRow> site_rows;
  abi::SiteRow uncounted_row{};
  Site uncounted{&uncounted_row};
  Thread* next_ended = nullptr;

 private:
  struct RecentSite {
    uint64_t key = 0;
    Site site;
  };

  const Site& FindSite(Op op, const void* return_address, RecentSite& recent);

  std::array<RecentSite, 256> recent_sites;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Thread* current_thread;

enum class Role : uint8_t {
  kApplication,
  kHelper,  // Such as UCX's own thread. It gets a small ring.
};

// Gives the calling thread a slot for this role. Null if it is not recorded.
Thread* AttachThread(Role role);

// For the layers below MPI. In an MPI program, a thread that is first seen there is a helper.
[[gnu::cold]] Thread* AttachLowerThread();

[[gnu::always_inline]] inline Thread* LowerThread() {
  Thread* thread = current_thread;
  if (thread != nullptr) [[likely]]
    return thread;
  return AttachLowerThread();
}

// Puts another scope in force until it ends. The outer one is kept by value, so that a jump out of
// a callback leaves no dangling pointer.
class ScopedOrigin {
 public:
  ScopedOrigin(Thread& thread, const abi::RingRecord& scope)
      : thread_(thread),
        outer_(std::exchange(thread.scope, scope)),
        link_(std::exchange(thread.link, nullptr)) {}
  ~ScopedOrigin() {
    thread_.scope = outer_;
    thread_.link = link_;
  }
  ScopedOrigin(const ScopedOrigin&) = delete;
  ScopedOrigin& operator=(const ScopedOrigin&) = delete;

 private:
  Thread& thread_;
  abi::RingRecord outer_;
  uint32_t* link_;
};

inline constexpr uint64_t kNoOrigin = abi::HeadOf(1, 0, 0);  // The head of such a scope.

// Until it ends, the layers below work for no operation.
class ScopedNoOrigin {
 public:
  [[gnu::always_inline]] explicit ScopedNoOrigin(Thread& thread)
      : thread_(thread), head_(abi::HeadOf(thread.scope)) {
    abi::SetHead(thread.scope, kNoOrigin);
  }
  [[gnu::always_inline]] ~ScopedNoOrigin() { abi::SetHead(thread_.scope, head_); }
  ScopedNoOrigin(const ScopedNoOrigin&) = delete;
  ScopedNoOrigin& operator=(const ScopedNoOrigin&) = delete;

 private:
  Thread& thread_;
  uint64_t head_;
};

// For a thread that ends, and for the child of a fork.
void ForgetThread();

}  // namespace uctrace::agent
