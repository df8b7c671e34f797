// Messages between GPU buffers on one host that were copied through host memory.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/gpu_traffic.h"
#include "analysis/totals/gpus.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr double kLeastStagedBytes = 4 << 20;
// UCX stages small messages by choice, since that is faster for them.
constexpr double kSmallMessage = 16 << 10;

bool IsNeedless(const model::Job& job, const GpuFlow& flow) {
  const auto is_gpu = [](const auto& end) { return end && end->IsOnGpu() && end->gpu != nullptr; };
  if (!flow.dst || *flow.dst == flow.src || !is_gpu(flow.from) || !is_gpu(flow.to)) return false;
  const Machine here = MachineOf(job.processes[flow.src]);
  const auto staged = static_cast<double>(flow.staged_bytes);
  return !here.first.empty() && here == MachineOf(job.processes[*flow.dst]) &&
         staged - kSmallMessage * static_cast<double>(flow.messages) >= kLeastStagedBytes &&
         flow.staged_bytes >= flow.bytes / 2;
}

std::string StagingAdvice(const model::Job& job, const GpuFlow& flow) {
  if (flow.from->memory == MemoryKind::kManaged || flow.to->memory == MemoryKind::kManaged) {
    return "Managed memory cannot be shared between processes. Pass buffers from cudaMalloc.";
  }
  for (const ProcessIndex index : {flow.src, *flow.dst}) {
    const model::Process& process = job.processes[index];
    const std::string_view list = process.Fact(fact::kEnvironmentPrefix + std::string("UCX_TLS"));
    if (list.empty() ||
        std::ranges::count(process.interfaces, "cuda_ipc", &model::Interface::transport) > 0) {
      continue;
    }
    return fmt::format("In {}, UCX_TLS is '{}'. Unset it, or let it include cuda_ipc.",
                       Who(job, {index}), model::Printable(list));
  }
  const model::Process& sender = job.processes[flow.src];
  if (!sender.Fact(fact::kVisibleGpus).empty() && !CouldUse(sender, {.uuid = flow.to->gpu->uuid})) {
    return "The ranks do not see each other's GPUs. Let each see all of the job's on its host "
           "(srun --gpus-per-node, not --gpus-per-task), and choose one with cudaSetDevice.";
  }
  return "Check that the GPUs can reach each other (nvidia-smi topo -p2p r), and that UCX has "
         "cuda_ipc (ucx_info -d).";
}

}  // namespace

std::vector<Finding> FindGpuStaging(const Situation& situation) {
  const model::Job& job = situation.job;
  std::vector<GpuFlow> flows = CountGpuTraffic(job, situation.links).flows;
  std::erase_if(flows, [&](const GpuFlow& flow) { return !IsNeedless(job, flow); });
  if (flows.empty()) return {};
  std::ranges::stable_sort(flows, std::greater(), &GpuFlow::staged_bytes);

  Finding finding = {.kind = FindingKind::kGpuStaging};
  uint64_t bytes = 0;
  for (const GpuFlow& flow : flows) {
    bytes += flow.staged_bytes;
    finding.culprits.insert(finding.culprits.end(), {flow.src, *flow.dst});
    finding.evidence.push_back(
        {.process = flow.src,
         .detail =
             fmt::format("{} from {} to {} on {}", model::SizeText(flow.bytes),
                         GpuName(job.processes[flow.src], *flow.from->gpu), Who(job, {*flow.dst}),
                         GpuName(job.processes[*flow.dst], *flow.to->gpu)),
         .note = flow.staged_bytes >= flow.bytes
                     ? "all through the host"
                     : model::SizeText(flow.staged_bytes) + " or more through the host"});
  }
  finding.culprits = Distinct(finding.culprits);
  finding.summary =
      fmt::format("{} copied {} through host memory on its way between GPU buffers of one host.",
                  Who(job, finding.culprits), model::SizeText(bytes));
  finding.advice = StagingAdvice(job, flows.front());
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
