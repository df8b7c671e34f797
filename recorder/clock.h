// The clock that records are stamped with.
#pragma once

#include <cstdint>
#include <ctime>

#include "recorder/abi.h"

namespace uctrace::recorder {

inline uint64_t ReadNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

[[gnu::cold, gnu::noinline]] inline uint64_t ReadWithoutCounter() {
  return ReadNs(CLOCK_MONOTONIC);
}

// For abi::Clock::kCycles.
[[gnu::always_inline]] inline uint64_t ReadCycles() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return ReadWithoutCounter();
#endif
}

[[gnu::always_inline]] inline uint64_t ReadTicks(abi::Clock clock) {
  return __builtin_expect(clock == abi::Clock::kCycles, 1) ? ReadCycles() : ReadWithoutCounter();
}

// The cycle counter if it runs at one rate on all cores, else the monotonic clock.
abi::Clock ChooseClock();

abi::ClockSample SampleClocks(abi::Clock clock);

}  // namespace uctrace::recorder
