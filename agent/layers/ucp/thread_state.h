// What the UCP and UCT layers keep per thread slot.
#pragma once

#include "agent/record/pool.h"
#include "agent/record/thread.h"

namespace uctrace::agent::uct {
struct CompletionProxy;
}

namespace uctrace::agent::ucp {

struct PendingOp;

// A completion callback that ran before the call that it belongs to had returned its request.
struct EarlyCompletion {
  void* request = nullptr;
  uint32_t ucp = 0;  // The number of the operation whose call it ran in.
  int32_t status = 0;
  uint64_t bytes = 0;
  uint64_t tag = 0;
};

struct ThreadState {
  uint32_t calls = 0;
  EarlyCompletion early;
  uintptr_t last_send = 0;  // The request of the last send that was left in flight.
  Pool<PendingOp> pending_ops;
  std::array<abi::SiteRow*, EndOf(Layer::kUcp)> inner_totals{};  // UCP calls inside other calls.

  const void* forwarding = nullptr;  // A UCT endpoint that may pass its operation to another.
  Pool<uct::CompletionProxy> proxies;
  LocalMap<abi::TrafficRow> gpu_traffic;  // By UCT endpoint, op and memory.
};

[[gnu::always_inline]] inline ThreadState& StateOf(Thread& thread) {
  return *reinterpret_cast<ThreadState*>(&thread + 1);
}

// Writes the end of a UCP or UCT operation that began with this record. `amend` adds its results.
template <typename Amend>
[[gnu::always_inline]] inline void WriteCompletion(Thread& thread, const abi::RingRecord& begun,
                                                   Stamp stamp, uint16_t flags, Amend amend) {
  thread.ring.Write([&](abi::RingRecord & record) __attribute__((always_inline)) {
    std::memcpy(&record, &begun, offsetof(abi::RingRecord, address));
    record.address = begun.address;
    record.flags = flags | stamp.flags | kFlagCompletion;
    record.time = stamp.time;
    amend(record);
  });
}

}  // namespace uctrace::agent::ucp
