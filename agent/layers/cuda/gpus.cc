#include "agent/layers/cuda/gpus.h"

#include <pthread.h>

#include <array>
#include <atomic>

#include "agent/layers/cuda/driver.h"
#include "agent/runtime/daemon_link.h"
#include "agent/runtime/recording.h"
#include "model/gpu_facts.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::cuda {
namespace {

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::GpuRow> rows(segment, abi::Table::kGpus);
std::array<std::atomic<uint8_t>, abi::kMaxGpus> row_of_ordinal;

void RecordVisibleGpus() {
  constexpr size_t kStride = sizeof(abi::UuidText);
  char list[64 * kStride] = "";
  char* end = list;
  abi::GpuRow gpu{};
  for (int32_t ordinal = 0; end < std::end(list) && TryDescribeGpu(ordinal, gpu); ++ordinal) {
    if (end != list) end[-1] = ' ';
    end = std::ranges::copy(abi::UuidOf(gpu), end).out;
  }
  SetFact(fact::kVisibleGpus, list);
}

}  // namespace

uint8_t RecordGpu(int32_t ordinal) {
  if (static_cast<uint32_t>(ordinal) >= row_of_ordinal.size()) return 0;
  std::atomic<uint8_t>& id = row_of_ordinal[ordinal];
  if (id != 0) return id;
  abi::GpuRow row{};
  if (!TryDescribeGpu(ordinal, row)) return 0;
  {
    const recorder::ScopedLock lock(mutex);
    if (id != 0) return id;
    id = static_cast<uint8_t>(rows.TryAdd(row).id);
    if (id == 0 || rows.size() > 1) return id;
  }
  RecordVisibleGpus();
  AnnounceGpu();
  return id;
}

}  // namespace uctrace::agent::cuda
