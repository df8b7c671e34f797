#include "agent/uct/gpu_buffers.h"

#include <string_view>

#include "agent/cuda/place.h"

namespace uctrace::agent::uct {

Reach ReachOf(const char* transport) {
  const std::string_view name = transport;
  if (name == "cuda_copy" || name == "gdr_copy") return Reach::kOwnGpu;
  return name == "cuda_ipc" ? Reach::kPeerGpu : Reach::kPeer;
}

abi::TrafficRow* MarkBuffer(Thread& thread, const Endpoint& endpoint, const void* buffer,
                            abi::Record& record) {
  const Reach reach = endpoint.interface->reach;
  if (reach != Reach::kPeer) cuda::NoteCudaTransportUsed();
  cuda::Place place;
  if (reach == Reach::kOwnGpu) place = cuda::Locate(thread, record.ucx.address);
  if (!place.is_cuda() || place.memory == MemoryKind::kPinnedHost) {
    place = cuda::Foremost(place, cuda::Locate(thread, reinterpret_cast<uintptr_t>(buffer)));
  }
  if (!place.is_cuda()) return nullptr;
  place.Mark(record.ucx);

  const uint64_t kind =
      uint64_t{record.op} << 16 | static_cast<uint64_t>(place.memory) << 8 | place.gpu;
  abi::TrafficRow* row = thread.gpu_traffic.Find(endpoint.id, kind);
  if (row == nullptr && thread.gpu_traffic.TryMakeRoom() &&
      (row = TryAddTraffic({endpoint.id, record.op, place.memory, place.gpu}))) {
    thread.gpu_traffic.Add(endpoint.id, kind, row);
  }
  if (row == nullptr) segment.CountDrop(Drop::kGpus);
  return row;
}

}  // namespace uctrace::agent::uct
