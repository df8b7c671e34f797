// Several ranks on one GPU, while another that the job could have used had no process at all.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/gpus.h"
#include "analysis/totals/time_use.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using Ranks = std::vector<ProcessIndex>;

constexpr double kShortestRunNs = 1e9;

// A GPU that no rank could see may be another job's, however idle it is.
std::vector<const model::GpuState*> IdleGpus(const model::Job& job, const Ranks& ranks) {
  std::map<std::string_view, const model::GpuState*> vacant;
  std::set<std::string_view> taken;
  for (const ProcessIndex index : ranks) {
    const model::Process& process = job.processes[index];
    for (const model::Gpu& used : model::UsedGpus(process)) taken.insert(used.uuid);
    for (const model::GpuState& gpu : process.dump.hardware.gpus) {
      if (gpu.lost || (gpu.processes && !gpu.processes->empty())) {
        taken.insert(gpu.uuid);
      } else if (gpu.processes && CouldUse(process, gpu)) {
        vacant[gpu.uuid] = &gpu;
      }
    }
  }
  std::vector<const model::GpuState*> idle;
  for (const auto& [uuid, gpu] : vacant) {
    if (!taken.contains(uuid)) idle.push_back(gpu);
  }
  std::ranges::sort(idle, {}, &model::GpuState::index);
  return idle;
}

void JudgeHost(const model::Job& job, const Ranks& ranks, Finding& finding) {
  // A rank with several GPUs may have only a stray context on the shared one.
  std::map<std::string_view, Ranks> by_gpu;
  size_t without_gpu = 0;
  for (const ProcessIndex index : ranks) {
    const model::Process& process = job.processes[index];
    const std::span<const model::Gpu> used = model::UsedGpus(process);
    without_gpu += used.empty() ? 1 : 0;
    if (used.size() == 1 && !used[0].uuid.empty() && TimeUseOf(process).run >= kShortestRunNs) {
      by_gpu[used[0].uuid].push_back(index);
    }
  }
  const std::vector<const model::GpuState*> idle = IdleGpus(job, ranks);
  if (idle.size() <= without_gpu) return;  // Those ranks may not have come to theirs yet.
  const std::string vacancy = idle.size() == 1 ? GpuName(*idle[0]) + " was idle"
                                               : fmt::format("{} GPUs were idle", idle.size());
  for (const auto& [uuid, crowd] : by_gpu) {
    if (crowd.size() < 2) continue;
    const model::Process& first = job.processes[crowd[0]];
    const std::string place = fmt::format("{} of {}", GpuName(first, model::UsedGpus(first)[0]),
                                          model::Printable(first.Fact(fact::kHost)));
    for (const ProcessIndex index : crowd) {
      finding.culprits.push_back(index);
      finding.evidence.push_back({.process = index, .detail = "on " + place, .note = vacancy});
    }
    finding.summary = finding.summary.empty()
                          ? fmt::format("shared {} while {}.", place, vacancy)
                          : "shared GPUs while others of their hosts were idle.";
  }
}

}  // namespace

std::vector<Finding> FindIdleGpus(const Situation& situation) {
  if (situation.roster.missing() > 0) return {};
  const model::Job& job = situation.job;
  std::map<Machine, Ranks> machines;
  for (const ProcessIndex index : MpiRanks(situation)) {
    machines[MachineOf(job.processes[index])].push_back(index);
  }
  Finding finding = {.kind = FindingKind::kIdleGpu};
  for (const auto& [machine, ranks] : machines) JudgeHost(job, ranks, finding);
  if (finding.culprits.empty()) return {};
  finding.culprits = Distinct(finding.culprits);
  finding.summary = Who(job, finding.culprits) + " " + finding.summary;
  finding.advice =
      "A process that chooses no GPU gets the first. Call cudaSetDevice with the rank's number "
      "within its host, before MPI_Init.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
