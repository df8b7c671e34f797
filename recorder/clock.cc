#include "recorder/clock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

namespace uctrace::recorder {

abi::Clock ChooseClock() {
#if defined(__aarch64__)
  return abi::Clock::kCycles;
#else
  // The kernel offers the counter only while it finds it invariant and in step between cores.
  char sources[256] = {};
  const int fd = open("/sys/devices/system/clocksource/clocksource0/available_clocksource",
                      O_RDONLY | O_CLOEXEC);
  if (fd < 0) return abi::Clock::kMonotonicNs;
  const ssize_t length = read(fd, sources, sizeof sources - 1);
  close(fd);
  const bool offered = length > 0 && strstr(sources, "tsc ") != nullptr;
  return offered ? abi::Clock::kCycles : abi::Clock::kMonotonicNs;
#endif
}

abi::ClockSample SampleClocks(abi::Clock clock) {
  // An interrupt between the reads would tilt every converted time, so keep the tightest of a few.
  abi::ClockSample best{};
  uint64_t best_width = ~uint64_t{0};
  for (int attempt = 0; attempt < 5; ++attempt) {
    const uint64_t before = ReadTicks(clock);
    const uint64_t monotonic = ReadNs(CLOCK_MONOTONIC);
    const uint64_t realtime = ReadNs(CLOCK_REALTIME);
    const uint64_t width = ReadTicks(clock) - before;
    if (width < best_width) {
      best_width = width;
      best = {before + width / 2, monotonic, realtime};
    }
  }
  if (clock == abi::Clock::kMonotonicNs) best.ticks = best.monotonic_ns;
  return best;
}

}  // namespace uctrace::recorder
