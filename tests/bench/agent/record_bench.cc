// One ring record with its timestamp, beside one LTTng-UST tracepoint with the same fields.
#include <benchmark/benchmark.h>

#include "recorder/clock.h"
#include "recorder/ring_writer.h"
#include "recorder/units.h"
#include "tests/bench/agent/tracepoint.h"

namespace uctrace::recorder {
namespace {

void RingRecord(benchmark::State& state) {
  Segment segment;
  RingWriter<abi::RingRecord> ring;
  if (segment.Create(2 * kBufferSize.otherwise) != 0 ||
      !ring.TryCreate(segment, kBufferSize.otherwise / sizeof(abi::RingRecord), 1)) {
    return state.SkipWithError("no room in /dev/shm");
  }
  const abi::Clock clock = segment.header().clock;
  uint32_t call = 0;
  while (state.KeepRunning()) {
    ring.Write([&](abi::RingRecord& record) {
      record = {2, 0, 1, ++call, {7}, {1}, {3}, 8, {0}, ReadTicks(clock)};
    });
  }
  segment.Remove();
}
BENCHMARK(RingRecord);

void LttngTracepoint(benchmark::State& state) {
  if (!lttng_ust_tracepoint_enabled(peer, call)) return state.SkipWithError("no LTTng session");
  uint32_t call = 0;
  while (state.KeepRunning()) lttng_ust_tracepoint(peer, call, ++call, 8);
}
BENCHMARK(LttngTracepoint);

}  // namespace
}  // namespace uctrace::recorder

BENCHMARK_MAIN();
