#include "agent/layers/uct/gpu_buffers.h"

#include <string_view>

#include "agent/layers/cuda/memory.h"
#include "agent/layers/ucp/thread_state.h"

namespace uctrace::agent::uct {

Reach ReachOf(const char* transport) {
  const std::string_view name = transport;
  if (name == "cuda_copy" || name == "gdr_copy") return Reach::kOwnGpu;
  return name == "cuda_ipc" ? Reach::kPeerGpu : Reach::kPeer;
}

GpuTransfer LocateTransfer(Thread& thread, const Endpoint& endpoint, Op op, const void* buffer,
                           uint64_t address) {
  const Reach reach = endpoint.interface->reach;
  if (reach != Reach::kPeer) cuda::NoteCudaTransportUsed();
  cuda::Memory place;
  if (reach == Reach::kOwnGpu) place = cuda::Locate(thread, address);
  if (!place.is_cuda() || place.memory == MemoryKind::kPinnedHost) {
    place = cuda::Foremost(place, cuda::Locate(thread, reinterpret_cast<uintptr_t>(buffer)));
  }
  if (!place.is_cuda()) return {};

  const uint64_t kind =
      uint64_t{IdOf(op)} << 16 | static_cast<uint64_t>(place.memory) << 8 | place.gpu;
  abi::TrafficRow* row = ucp::StateOf(thread).gpu_traffic.Find(endpoint.id, kind);
  if (row == nullptr && ucp::StateOf(thread).gpu_traffic.TryMakeRoom() &&
      (row = TryAddTraffic({endpoint.id, IdOf(op), place.memory, place.gpu}))) {
    ucp::StateOf(thread).gpu_traffic.Add(endpoint.id, kind, row);
  }
  if (row == nullptr) segment.CountDrop(Drop::kGpus);
  return {place, row};
}

}  // namespace uctrace::agent::uct
