// The CUDA memory of MPI calls: its place in their records, and its lifetime totals.
#pragma once

#include <cstdint>

#include "agent/layers/cuda/memory.h"
#include "agent/layers/mpi/invocation.h"
#include "agent/layers/mpi/thread_state.h"

namespace uctrace::agent::mpi {

// All of these are called before the call is entered, and only if the driver is loaded.

// For a message's buffer, which may be MPI_BOTTOM.
[[gnu::cold]] void MarkBuffer(Thread& thread, abi::RingRecord& record, Word buffer, Word datatype);

// Also counts the send. `number` is ChannelRow::sends, with this one.
[[gnu::cold]] void MarkSend(Thread& thread, abi::RingRecord& record, Word buffer, Word datatype,
                            uint64_t number);

// For a collective, or an access to a window or file, whose record has its root and size.
[[gnu::cold]] void MarkBuffers(Thread& thread, abi::Record& record, const Invocation& invocation);
[[gnu::cold]] void MarkBuffers(Thread& thread, abi::RingRecord& record,
                               const Invocation& invocation);

// These count a record that is marked as on CUDA memory. See abi::GpuTrafficRow for `number`.
void CountGpuSend(ThreadState& state, const abi::Record& send, uint64_t number);
void TakeBackGpuSend(ThreadState& state, const abi::Record& send, uint64_t number);
void CountGpuReceive(ThreadState& state, const abi::Record& receive, uint64_t number);
void CountGpuCall(ThreadState& state, const abi::Record& call);
void CountGpuWindow(ThreadState& state, const abi::Record& creation, Word window);

[[gnu::always_inline]] inline bool IsOnCuda(const abi::Record& record) {
  return record.mpi.memory != MemoryKind::kHost;
}

}  // namespace uctrace::agent::mpi
