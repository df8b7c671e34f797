#include "analysis/totals/gpus.h"

#include <fmt/core.h>

#include "model/text.h"

namespace uctrace::analysis {

std::string GpuName(const model::GpuState& gpu) {
  const std::string place = model::Printable(gpu.pci.empty() ? gpu.uuid : gpu.pci);
  return gpu.index < 0 ? "GPU " + place : fmt::format("GPU {} ({})", gpu.index, place);
}

std::string GpuName(const model::Process& process, const model::Gpu& used) {
  const model::GpuState* state = model::FindState(process.dump.hardware, used);
  return GpuName(state != nullptr ? *state : model::GpuState{.uuid = used.uuid, .pci = used.pci});
}

bool CouldUse(const model::Process& process, const model::GpuState& gpu) {
  return !gpu.uuid.empty() &&
         process.Fact(fact::kVisibleGpus).find(gpu.uuid) != std::string_view::npos;
}

}  // namespace uctrace::analysis
