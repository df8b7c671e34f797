// Which memory a job's data left and reached, from the tables: exact also after rings have wrapped.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// Where a buffer lies.
struct MemoryLocation {
  MemoryKind memory = MemoryKind::kHost;
  // Points into the job. Null for plain host memory, and where the GPU was not recorded. Pinned
  // host memory has the GPU that it was registered with.
  const model::Gpu* gpu = nullptr;

  bool IsOnGpu() const { return memory == MemoryKind::kDevice || memory == MemoryKind::kManaged; }
  auto operator<=>(const MemoryLocation&) const = default;
};

MemoryLocation PlaceIn(const model::Process& process, MemoryKind memory, uint8_t gpu);

enum class GpuRoute : uint8_t {
  kUnknown,  // The records do not show it, or an end is not known to be on a GPU.
  kDirect,   // All of it went from GPU to GPU, over cuda_ipc or an adapter.
  kStaged,   // All of it was copied through host memory.
  kMixed,
};

std::string_view Name(GpuRoute route);  // "unknown", "direct", "staged", "mixed"

// Point-to-point messages from one place to another. An end is empty unless the records prove it.
// Each message is in one flow, so the flows of a pair of ranks add up to its PairTotal.
struct GpuFlow {
  ProcessIndex src = 0;
  int32_t dst_rank = 0;
  std::optional<ProcessIndex> dst;
  std::optional<MemoryLocation> from;
  std::optional<MemoryLocation> to;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  GpuRoute route = GpuRoute::kUnknown;
  uint64_t staged_bytes = 0;  // At least so many of `bytes` went through the host.
  uint64_t direct_bytes = 0;  // At least so many did not.
};

// Collectives, and one-sided, partitioned and file accesses, on one process's CUDA memory.
struct GpuCalls {
  ProcessIndex process = 0;
  MemoryLocation place;
  uint64_t calls = 0;
  uint64_t bytes = 0;
};

// UCT operations that `src` issued on CUDA memory of its own.
struct GpuTransfer {
  ProcessIndex src = 0;
  std::optional<ProcessIndex> dst;  // `src` itself for cuda_copy and gdr_copy.
  std::string_view transport;
  std::string_view device;
  std::string_view op;  // "get_zcopy". A get moves its data from `dst` to `src`.
  MemoryLocation place;
  std::optional<MemoryLocation> peer_place;  // Of cuda_ipc, if `dst` has used only one GPU.
  uint64_t count = 0;
  uint64_t bytes = 0;
};

// Each vector is ordered by its leading fields. All are empty for a job without CUDA memory.
struct GpuTotals {
  std::vector<GpuFlow> flows;  // Of the pairs of ranks that used CUDA memory, host to host too.
  std::vector<GpuCalls> other_calls;
  std::vector<GpuTransfer> transfers;
};

GpuTotals CountGpuTraffic(const model::Job& job, const Links& links);

inline constexpr std::string_view kCudaIpc = "cuda_ipc";

// Whether what the process recorded as host memory surely was.
bool SawAllMemory(const model::Process& process);

// Whether the transport copies between a GPU and the host within one process.
bool IsGpuCopy(std::string_view transport);

// The device memory that a cuda_ipc operation reaches in this peer, if it has used only one GPU.
std::optional<MemoryLocation> OnlyDeviceOf(const model::Process& peer);

}  // namespace uctrace::analysis
