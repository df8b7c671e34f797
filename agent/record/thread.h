// A recorded thread: its ring, its row, its call sites, and what links the layers.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "agent/ops.h"
#include "agent/record/local_map.h"
#include "agent/runtime/likely.h"
#include "agent/runtime/recording.h"
#include "recorder/abi_time.h"
#include "recorder/clock.h"
#include "recorder/packing.h"
#include "recorder/ring_writer.h"

namespace uctrace::agent {

namespace cuda {
struct ThreadState;
}

struct Site {
  abi::SiteRow* row = nullptr;
  uint32_t id = 0;
};

struct ListedSite : Site {
  const ListedSite* older = nullptr;  // Of the same thread.
};

// A thread's rows of kWindows.
struct Windows {
  uint64_t due = 0;  // When the next row is.
  abi::ChunkHeader* chunk = nullptr;
  std::array<uint8_t, abi::kMostWindows> by_time{};
};

// When something happened inside a call.
struct Stamp {
  uint64_t time = 0;
  uint16_t flags = 0;  // kFlagTimeReused or none.
};

// 0 until the layers below MPI have more to do than usual: the process is traced, or may use a GPU.
inline constinit uint64_t usual_above = 0;
inline void EndUsualOperations() { recorder::Store(usual_above, UINT64_MAX); }

// What a wrapper looks at first. A thread that is not recorded has one too, which lets nothing
// pass.
struct ThreadGate {
  // The next MPI call has something to do before it begins.
  static constexpr uintptr_t kNotReady = 1;

  [[gnu::always_inline]] bool IsInCall() const { return frame > kNotReady; }

  // A clock read costs more than a small operation's record, so those in a call share a time until
  // something may have taken long.
  [[gnu::always_inline]] bool CanReuseTime() const { return reusable_time > reuse_above; }
  [[gnu::always_inline]] bool IsUsual() const {
    return VeryLikely(reusable_time > usual_above);
  }  // It implies that.
  [[gnu::always_inline]] Stamp ReusedTime() const { return {reusable_time, kFlagTimeReused}; }

  // Whether the layers below work for an operation now.
  [[gnu::always_inline]] bool HasScope() const { return scope.site > abi::kIdMask; }

  uint32_t no_link = 0;  // For Thread::link. Here its address is the thread's own.
  // A stack address in the wrapper of the current call. Outside calls it is kNotReady, or else 0.
  uintptr_t frame = kNotReady;
  uint64_t reusable_time = 0;  // 0 if there is none, as outside calls.
  uint64_t reuse_above = 0;    // In a traced process, no time is reused.
  // The record of the UCP operation on whose behalf the layers below are working, which they take
  // their origin from. If its op is 0, no caller up the stack needs any of it back.
  abi::RingRecord scope{};
};

inline constexpr uint64_t kNoOrigin =
    abi::HeadOf(1, 0, 0);  // The head of a scope for no operation.

// A thread slot. It is never freed: when its thread ends, the next new one takes it over. The
// layers' own state follows it in memory: see hooks::SlotBytes.
struct Thread : ThreadGate {
  explicit Thread(uint32_t number) : slot(number), site_rows(segment, abi::Table::kSites, number) {}

  [[gnu::always_inline]] uint64_t Now() const { return recorder::ReadTicks(clock); }

  // Of the current call, or else the last one.
  abi::Record LastCall() const { return abi::Unpack(row->packed_call); }
  uint32_t calls() const { return row->packed_call.call; }

  [[gnu::always_inline]] void MarkOutside() {
    std::memcpy(
        reinterpret_cast<char*>(static_cast<ThreadGate*>(this)) + offsetof(ThreadGate, frame),
        &outside, sizeof outside);
  }

  void MarkNotReady() {
    outside[0] = kNotReady;
    if (frame == 0) frame = kNotReady;
  }

  [[gnu::always_inline]] Stamp MakeStamp() {
    if (Likely(CanReuseTime())) return ReusedTime();
    const uint64_t now = Now();
    if (IsInCall()) reusable_time = now;
    return {now, 0};
  }

  Site SiteFor(Op op, const void* return_address) {
    const Site* known = sites.Find(reinterpret_cast<uintptr_t>(return_address), IdOf(op));
    return known != nullptr ? *known : AddSite(op, return_address);
  }

  // A site that SiteFor finds by `key`, which need not be its address. Null if there is no room.
  Site* TryAddSite(uintptr_t key, const abi::SiteRow& fresh);

  // For slow paths. The others write packed records.
  void Append(const abi::Record& record);

  abi::ThreadRow* row = nullptr;
  recorder::RingWriter<abi::RingRecord> ring;
  // What `frame` and `reusable_time` become when the call ends.
  std::array<uint64_t, 2> outside{kNotReady, 0};
  abi::Clock clock = abi::Clock::kMonotonicNs;
  bool knows_mpi = false;     // It has called an MPI of a known ABI.
  uint32_t* link = &no_link;  // Gets the first transport endpoint that is used in the scope.
  cuda::ThreadState* cuda = nullptr;

  int32_t poll_stride = 1;     // One poll in so many is timed.
  int32_t poll_countdown = 0;  // The poll that takes it to 0 or below is.
  uint32_t wary_polls = 0;     // So many more are all timed.
  const uint32_t slot;
  // While the current call's error handler runs: what to do if the call is never finished.
  void (*take_back)(Thread& thread) = nullptr;

  // A call that ends after it looks whether it was long, and whether a window is due.
  uint64_t quick_until = 0;
  Windows windows;

  LocalMap<Site> sites;
  const ListedSite* newest_site = nullptr;
  recorder::TableWriter<abi::SiteRow> site_rows;
  abi::SiteRow uncounted_row{};
  Thread* next_ended = nullptr;

 private:
  [[gnu::cold]] Site AddSite(Op op, const void* return_address);
};

inline constinit ThreadGate closed_gate{.scope = {.op = kNoOrigin}};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Thread* current_thread;
// The current thread's, or else `closed_gate`.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadGate* current_gate;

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
        link_(std::exchange(thread.link, &thread.no_link)) {}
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
