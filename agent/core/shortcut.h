// A small send or receive that is over at once takes less time than recording it layer by layer.
// When a call repeats the arguments of such a one, the three layers' wrappers only check that it
// goes the same way, and one folded record stands for all three. If anything else happens, the
// shortcut is left: the thread is put in the state that the ordinary wrappers would have made.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/folded.h"

namespace uctrace::agent {

struct Site;
struct Thread;

// Rises whenever a handle of a communicator, datatype or endpoint may have got a new meaning.
extern constinit std::atomic<uint64_t> handle_epoch;

// The compiler takes a chain of equalities for unlikely, and then optimises it for size.
[[gnu::always_inline]] constexpr bool Likely(bool condition) {
  return __builtin_expect_with_probability(static_cast<long>(condition), 1, 0.999) != 0;
}

struct Shortcut {
  // An MPI call, as the application makes it.
  struct Key {
    const void* return_address;
    void* next;
    uintptr_t count;
    uintptr_t datatype;
    uintptr_t peer;
    uintptr_t tag;
    uintptr_t comm;
  } key{};
  uint64_t epoch = 0;
  Shortcut* successor = this;  // The one that was taken after it last time. Programs loop.

  alignas(16)
      abi::FoldedRecord record{};  // Its time, call and ucp are set only when the shortcut is left.
  abi::SiteRow* site_row = nullptr;
  abi::ChannelRow* channel = nullptr;
  int16_t untimed = 0;    // Calls until the next whose return is timed.
  int16_t stride = 0;     // What `untimed` started from.
  uint32_t estimate = 0;  // The ticks that the last timed one took.
  Site* site = nullptr;

  // Each of the two layers below fills in its part, and its part of the record, as it meets them.
  const void* ucp_handle = nullptr;  // The endpoint of a send, or the worker of a receive.
  abi::SiteRow* ucp_totals = nullptr;
  const void* uct_endpoint = nullptr;
  const void* uct_interface = nullptr;
  void* uct_send = nullptr;
  abi::TrafficRow* traffic = nullptr;

  uint64_t uct_operations = 0;  // Thread::uct_operations as the UCP call began, once it is left.
};

enum class Stage : uint32_t {
  kOff,
  kInMpiSend,
  kInMpiReceive,
  kInUcp,
  kInUct,
  kUctDone,
  kUcpDone,
};

struct ShortcutState {
  Shortcut* taken;  // The current or last one. Before the first, `no_shortcut`.
  Stage stage;
  // These save a load each, in a chain of loads that all else waits for.
  Shortcut* expected;  // taken->successor
  Thread* thread;      // current_thread, once a shortcut was taken.
  abi::ThreadRow* row;
};
extern constinit Shortcut no_shortcut;
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ShortcutState shortcut;

// `received` is the size of a receive's message, if UCP is done with it and the caller knows it.
void LeaveShortcut(uint64_t received = kUnknownBytes);

// Before anything uses the thread's ring or its UCP scope.
[[gnu::always_inline]] inline void LeaveAnyShortcut() {
  if (shortcut.stage != Stage::kOff) [[unlikely]]
    LeaveShortcut();
}

}  // namespace uctrace::agent
