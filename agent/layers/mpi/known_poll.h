// A loop that waits makes the same few polls again and again. Once one has found nothing, the
// wrapper only checks that its arguments are the same, and counts it: see polls.h.
#pragma once

#include "agent/record/thread.h"
#include "agent/runtime/allocate.h"

namespace uctrace::agent::mpi {

struct Definition;

// One of the polls in the thread's open run. It ends with the run.
struct KnownPoll {
  const void* return_address = nullptr;  // Null if there is no such poll.
  Definition* next = nullptr;
  KnownPoll* successor = this;  // The one that followed it last time.
  Thread* thread = nullptr;
  abi::ThreadRow* row = nullptr;
  abi::SiteRow* totals = nullptr;
  abi::Record* entry = nullptr;  // In ThreadRow::polls.
  uint32_t sequence = 0;         // ThreadRow::sequence for as long as the row describes this poll.

  // A probe's arguments.
  int32_t source = 0;
  int32_t tag = 0;
  uintptr_t comm = 0;

  // A test's. The run has marked these requests, as they were at that Request::serial.
  int32_t count = 0;
  bool idle = false;  // All are null or inactive, so it succeeds without having found anything.
  uint64_t serial = 0;
  Scratch<uintptr_t> handle_room;
  uintptr_t* handles = nullptr;  // As wide as the library has them.

  abi::RingRecord call{};  // For the thread's row.
};

inline constinit KnownPoll no_poll;
// `no_poll` unless the thread's run has a known one.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local KnownPoll* last_poll = &no_poll;

}  // namespace uctrace::agent::mpi
