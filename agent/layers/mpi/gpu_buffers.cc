#include "agent/layers/mpi/gpu_buffers.h"

#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/thread_state.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {
namespace {

using abi::GpuWay;
using cuda::Memory;
using enum Parameter;

// Rows that merge a peer's channels have no cap.
constexpr uint32_t kGpuChannelCap = 2048;

// With MPI_BOTTOM, the datatype holds the addresses. Its lowest speaks for all.
Memory HoldBuffer(Thread& thread, Word buffer, Word type) {
  int64_t lowest = 0;
  int64_t extent = 0;
  if (buffer == 0 && type != 0 && cuda::IsInUse() &&
      segment.header().mpi_phase == MpiPhase::kRunning &&
      library.IsDatatype(library.Handle(type)) &&
      library.type_get_true_extent_x(library.Handle(type), &lowest, &extent) == 0) {
    buffer = static_cast<Word>(lowest);
  }
  return cuda::Hold(thread, buffer);
}

Memory HoldArgument(Thread& thread, uint64_t bytes, const Invocation& invocation, Parameter buffer,
                    Parameter type) {
  if (!invocation.Has(buffer)) return {};
  if (!invocation.Has(type)) type = datatype;
  // A call that moves nothing may have anything for its datatype.
  const bool typed = invocation.Has(type) && bytes != 0 && bytes != kUnknownBytes;
  return HoldBuffer(thread, invocation[buffer], typed ? invocation[type] : 0);
}

abi::GpuTrafficRow* GpuRowFor(ThreadState& state, const abi::GpuTrafficRow& key, bool may_add) {
  const uint64_t channel = uint64_t{key.comm} << 32 | static_cast<uint32_t>(key.peer);
  const uint64_t rest = uint64_t{static_cast<uint32_t>(key.tag)} << 32 |
                        static_cast<uint32_t>(key.way) << 16 |
                        static_cast<uint32_t>(key.memory) << 8 | key.gpu;
  abi::GpuTrafficRow* row = state.gpu_traffic.Find(channel, rest);
  if (row == nullptr && may_add && state.gpu_traffic.TryMakeRoom() &&
      (row = state.gpu_traffic_rows.TryAdd(key).row)) {
    state.gpu_traffic.Add(channel, rest, row);
  }
  return row;
}

// `change` is 1, or -1 to take a message back.
void CountOnGpu(ThreadState& state, GpuWay way, const abi::MpiFields& fields, uint64_t bytes,
                uint64_t number, int64_t change = 1) {
  if (fields.peer == kNullPeer) return;
  abi::GpuTrafficRow key{fields.comm, fields.peer, fields.tag, way, fields.memory, fields.gpu};
  abi::GpuTrafficRow* row = GpuRowFor(state, key, state.gpu_traffic_rows.size() < kGpuChannelCap);
  if (row == nullptr) {
    key.comm = kNoComm;
    key.tag = kMergedTags;
    row = GpuRowFor(state, key, true);
  }
  if (row == nullptr) return segment.CountDrop(Drop::kGpus);
  const auto times = static_cast<uint64_t>(change);
  recorder::Add(row->messages, times);
  if (bytes != kUnknownBytes) recorder::Add(row->bytes, times * bytes);
  recorder::Add(row->numbers, times * recorder::Mix(recorder::Mix(0, number), number));
}

abi::MpiFields PlaceAlone(const abi::Record& record, uint32_t comm_number) {
  return {0, comm_number, kNoPeer, kNoTag, Reduction::kNone, record.mpi.memory, record.mpi.gpu};
}

}  // namespace

void MarkBuffer(Thread& thread, abi::RingRecord& record, Word buffer, Word type) {
  const bool empty = record.size == 0 && (record.flags & abi::kHasUnknownBytes) == 0;
  const Memory held = HoldBuffer(thread, buffer, empty ? 0 : type);
  abi::SetMemory(record, held.memory, held.gpu);
}

void MarkSend(Thread& thread, abi::RingRecord& record, Word buffer, Word type, uint64_t number) {
  MarkBuffer(thread, record, buffer, type);
  if (!abi::IsInHostMemory(record)) CountGpuSend(StateOf(thread), abi::Unpack(record), number);
}

void MarkBuffers(Thread& thread, abi::RingRecord& record, const Invocation& invocation) {
  abi::Record whole = abi::Unpack(record);
  MarkBuffers(thread, whole, invocation);
  abi::SetMemory(record, whole.mpi.memory, whole.mpi.gpu);
}

void MarkBuffers(Thread& thread, abi::Record& record, const Invocation& invocation) {
  // Away from the root, one of a rooted collective's two buffers means nothing.
  const bool rooted = invocation.Has(root);
  if (rooted && record.mpi.peer == kNullPeer) return;
  const bool aside = rooted && record.mpi.peer != segment.header().rank;
  Memory place = HoldArgument(thread, record.bytes, invocation, buf, datatype);
  const auto consider = [&](Parameter buffer, Parameter type) {
    place = cuda::Foremost(place, HoldArgument(thread, record.bytes, invocation, buffer, type));
  };
  if (!aside || !invocation.Is(kTraitFromRoot)) consider(sendbuf, sendtype);
  if (!aside || !invocation.Is(kTraitToRoot)) consider(recvbuf, recvtype);
  consider(origin, datatype);
  consider(base, datatype);
  place.Mark(record.mpi);
  // A persistent one counts whenever it is started.
  if (place.is_cuda() && !invocation.Has(base) && !invocation.Is(kTraitPersistent)) {
    CountGpuCall(StateOf(thread), record);
  }
}

void CountGpuSend(ThreadState& state, const abi::Record& send, uint64_t number) {
  CountOnGpu(state, GpuWay::kSent, send.mpi, send.bytes, number);
}

void TakeBackGpuSend(ThreadState& state, const abi::Record& send, uint64_t number) {
  CountOnGpu(state, GpuWay::kSent, send.mpi, send.bytes, number, -1);
}

void CountGpuReceive(ThreadState& state, const abi::Record& receive, uint64_t number) {
  CountOnGpu(state, GpuWay::kReceived, receive.mpi, receive.bytes, number);
}

void CountGpuCall(ThreadState& state, const abi::Record& call) {
  CountOnGpu(state, GpuWay::kOther, PlaceAlone(call, kNoComm), call.bytes, 0);
}

void CountGpuWindow(ThreadState& state, const abi::Record& creation, Word window) {
  if (const Comm* made = FindComm(window)) {
    CountOnGpu(state, GpuWay::kExposed, PlaceAlone(creation, made->row->comm), 0, 0);
  }
}

}  // namespace uctrace::agent::mpi
