#include "analysis/caveats.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/state/ends.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Summed, so that thousands of ranks with slightly different counts make one caveat.
void AddLosses(const model::Job& job, std::vector<Caveat>& caveats) {
  model::Losses sum;
  Caveat caveat = {.kind = "loss"};
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    model::Losses losses = job.processes[index].losses;
    losses.overwritten = 0;
    if (model::LossTexts(losses).empty()) continue;
    caveat.processes.push_back(index);
    sum.unsettled += losses.unsettled;
    sum.malformed += losses.malformed;
    for (uint32_t cause = 0; cause < kDropKinds; ++cause)
      sum.dropped[cause] += losses.dropped[cause];
  }
  for (const std::string& text : model::LossTexts(sum)) {
    caveat.message += (caveat.message.empty() ? "the record has gaps: " : "; ") + text;
  }
  if (!caveat.processes.empty()) caveats.push_back(std::move(caveat));
}

}  // namespace

std::vector<ProcessIndex> RanksBeforeMpi(const model::Job& job) {
  const auto only_annotated = [&](const model::Process& process) {
    return process.mpi_phase == MpiPhase::kNotStarted && process.labels.size() > 1 &&
           process.rank >= 0 && process.rank < job.world_size;
  };
  std::vector<ProcessIndex> found;
  if (std::ranges::none_of(job.processes, only_annotated)) return found;
  std::set<std::string_view> programs;
  std::map<int32_t, size_t> holders;
  for (const model::Process& process : job.processes) {
    if (IsMpiRank(process)) programs.insert(process.Fact(fact::kProgram));
    ++holders[process.rank];
  }
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    if (only_annotated(process) && holders[process.rank] == 1 &&
        programs.contains(process.Fact(fact::kProgram))) {
      found.push_back(index);
    }
  }
  return found;
}

std::vector<ProcessIndex> RanksThatEndedEarly(const model::Job& job) {
  const auto ended_early = [&](const model::Process& process) {
    return EndedBeforeInit(process) && process.rank >= 0 && process.rank < job.world_size;
  };
  std::vector<ProcessIndex> found;
  if (std::ranges::none_of(job.processes, ended_early)) return found;
  std::set<std::string_view> programs;
  std::set<int32_t> in_mpi;
  for (const model::Process& process : job.processes) {
    if (!IsMpiRank(process)) continue;
    programs.insert(model::ProgramOf(process));
    in_mpi.insert(process.rank);
  }
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    const bool is_tool = !programs.empty() && !programs.contains(model::ProgramOf(process)) &&
                         ExitCodeOf(process) == 0;
    if (ended_early(process) && !in_mpi.contains(process.rank) && !is_tool) found.push_back(index);
  }
  return found;
}

std::vector<model::RankRange> MissingRanks(const model::Job& job) {
  // Without MPI, as in a UCX program under srun, the launcher's word for a rank is all there is.
  const bool uses_mpi = std::ranges::any_of(job.processes, IsMpiRank);
  std::vector<int32_t> present = {job.world_size};
  for (const model::Process& process : job.processes) {
    const bool counts = uses_mpi ? IsMpiRank(process) : process.rank >= 0;
    if (counts && process.rank < job.world_size) present.push_back(process.rank);
  }
  for (const ProcessIndex index : RanksBeforeMpi(job)) present.push_back(job.processes[index].rank);
  for (const ProcessIndex i : RanksThatEndedEarly(job)) present.push_back(job.processes[i].rank);
  std::ranges::sort(present);
  std::vector<model::RankRange> missing;
  int64_t next = 0;
  for (const int64_t rank : present) {
    if (rank > next) {
      missing.push_back({static_cast<int32_t>(next), 1, static_cast<uint32_t>(rank - next)});
    }
    next = rank + 1;
  }
  return missing;
}

std::vector<Caveat> FindCaveats(const model::Job& job) {
  std::map<std::pair<std::string_view, std::string>, std::vector<ProcessIndex>> groups;
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    for (const std::string& gap : model::LayerGaps(process))
      groups[{"layer", gap}].push_back(index);
    for (const auto& [key, value] : process.facts) {
      if (key.starts_with(fact::kWarningPrefix)) groups[{"warning", value}].push_back(index);
    }
  }
  std::vector<Caveat> caveats;
  caveats.reserve(groups.size());
  for (auto& [key, processes] : groups) {
    caveats.push_back({key.first, key.second, std::move(processes)});
  }
  AddLosses(job, caveats);
  return caveats;
}

}  // namespace uctrace::analysis
