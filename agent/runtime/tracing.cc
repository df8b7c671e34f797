#include "agent/runtime/tracing.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <cstdlib>

#include "recorder/units.h"

namespace uctrace::agent {
namespace {

constexpr uint64_t kLargestRing = 64 << 20;
constexpr uint64_t kRingsOfANode = 1 << 30;

uint64_t RanksOnThisNode() {
  for (const char* name :
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}) {
    const char* text = getenv(name);
    const uint64_t ranks = text == nullptr ? 0 : strtoul(text, nullptr, 10);
    if (ranks > 0) return ranks;
  }
  return 1;
}

}  // namespace

uint64_t DefaultTracedRingBytes() {
  const uint64_t ranks = RanksOnThisNode();
  uint64_t bytes = std::min(kLargestRing, kRingsOfANode / ranks);
  // Far from the share at which a segment stops growing: the tables matter more.
  struct statvfs space {};
  if (statvfs("/dev/shm", &space) == 0 && space.f_blocks != 0) {
    const uint64_t free_bytes = uint64_t{space.f_bavail} * space.f_frsize;
    bytes = std::min({bytes, free_bytes / 16, free_bytes / 4 / ranks});
  }
  return std::max(bytes, recorder::kBufferSize.otherwise);
}

}  // namespace uctrace::agent
