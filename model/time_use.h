// How a process's time went. recorder/abi_time.h defines the fields that have no comment here.
#pragma once

#include <array>
#include <cstdint>

#include "model/event.h"

namespace uctrace::model {

// A thread's totals up to `time`.
struct Window {
  TimeNs time = 0;
  DurationNs outside = 0;
  uint64_t calls = 0;
  uint64_t bytes = 0;
  std::array<uint64_t, 6> mix{};
};

struct Predecessor {
  SiteId site = 0;
  SiteId previous = 0;
  uint64_t count = 0;
  DurationNs time = 0;
};

// What the kernel counted from the end of MPI_Init on, for `span`.
struct Scheduling {
  DurationNs span = 0;  // 0 if nothing is known.
  DurationNs cpu = 0;
  DurationNs delay = 0;
  DurationNs all_cpu = 0;
  DurationNs all_system = 0;
  DurationNs all_delay = 0;
  uint64_t minor_faults = 0;
  uint64_t major_faults = 0;
  uint64_t io_bytes = 0;
  uint32_t busy_threads = 0;
  uint32_t busy_cpus = 0;
};

}  // namespace uctrace::model
