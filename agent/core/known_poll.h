// A loop that waits makes the same few polls again and again. Once one has found nothing, the
// wrapper only checks that its arguments are the same, and counts it: see agent/mpi/polls.h.
#pragma once

#include <array>
#include <cstdint>

#include "recorder/abi.h"

namespace uctrace::agent {

namespace mpi {
struct Request;
}
struct Site;
struct Thread;

// One of the polls in the thread's open run. It ends with the run.
struct KnownPoll {
  static constexpr uint32_t kMostHandles = 32;

  const void* return_address = nullptr;  // Null if there is no such poll.
  void* next = nullptr;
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

  // A test's. `handles_at` is an address that no program has, if its requests must be looked up.
  int32_t count = 0;
  uintptr_t handles_at = 0;
  mpi::Request* request = nullptr;  // Of MPI_Test.
  uint64_t waiter = 0;              // What the run has marked it with.
  std::array<uintptr_t, kMostHandles> handles{};

  Site* site = nullptr;
  abi::Record call{};  // For ThreadRow::call.
};

extern constinit KnownPoll no_poll;

// `no_poll` unless the thread's run has a known one.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local KnownPoll* last_poll;

}  // namespace uctrace::agent
