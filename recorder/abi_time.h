// The rows that say how a process's time went. The rules at the top of abi.h hold for them.
#pragma once

#include <array>
#include <cstdint>

#include "model/vocabulary.h"

namespace uctrace::abi {

inline constexpr uint32_t kMostWindows = 64;

// Per thread: the sums of its SiteRows at one instant. A new row replaces the one whose neighbours
// in time are closest, so the rows are in no order, and lie about evenly over the whole run.
struct WindowRow {
  uint32_t sequence;
  uint32_t reserved;
  uint64_t time;
  uint64_t outside_ticks;
  uint64_t calls;  // Without those whose number depends on timing: polls, and waits for any.
  uint64_t bytes;
  // The sums of `calls` with six weights below 256 for each site. Their means for a call stay the
  // same while the same code runs.
  std::array<uint64_t, 6> mix;
};
static_assert(sizeof(WindowRow) == 88);

// What the kernel has counted since the process started. The agent adds a row after MPI_Init and
// one before MPI_Finalize. Failing that, a copy gets the daemon's newest. Times are nanoseconds.
struct SchedulingRow {
  uint64_t monotonic_ns;
  uint64_t cpu;    // These two are the main thread's.
  uint64_t delay;  // Runnable, but without a CPU.
  uint64_t all_cpu;
  uint64_t all_system;  // The part of all_cpu in the kernel.
  uint64_t all_delay;   // A lower bound.
  uint64_t minor_faults;
  uint64_t major_faults;
  uint64_t io_bytes;      // Given to read, write and their kin.
  uint32_t busy_threads;  // Alive, and with a fair part of all_cpu.
  uint32_t busy_cpus;     // That any of those may run on.
};
static_assert(sizeof(SchedulingRow) == 80);

// The part of SiteRow::outside_ticks that followed one other call, as far as the ring holds it.
struct PredecessorRow {
  uint32_t site;
  uint32_t previous;
  uint64_t count;
  uint64_t ticks;
};

// One end of a message, or a collective that needs all members, in a process that has reached
// MPI_Finalize. Only the last few of each site, peer and tag are kept.
struct ExchangeRow {
  // The order in which these began and ended. `end` is 0 unless the program had to wait for it.
  uint16_t begin;
  uint16_t end;
  uint32_t site;
  uint32_t comm;
  int32_t peer;
  int32_t tag;
  // A message: how many with its communicator, peer and tag came after it. A collective: its
  // number on the communicator.
  uint32_t number;
  uint32_t bytes;      // At most UINT32_MAX.
  uint16_t signature;  // A row of kSignatures; 0 if unknown.
  ExchangeRole role;
  uint8_t buffered;  // 1 for a send that never waits for its receiver.
};
static_assert(sizeof(ExchangeRow) == 32);

}  // namespace uctrace::abi
