#include "analysis/state/roster.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/caveats.h"
#include "analysis/state/ends.h"

namespace uctrace::analysis {

Roster::Roster(const model::Job& job) {
  std::unordered_set<int32_t> in_mpi;
  for (const model::Process& process : job.processes) {
    if (process.mpi_phase != MpiPhase::kNotStarted) in_mpi.insert(process.rank);
  }
  const std::vector<ProcessIndex> ended_early = RanksThatEndedEarly(job);
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    const bool stands_in = in_mpi.empty() || (process.rank >= 0 && !in_mpi.contains(process.rank));
    if (process.mpi_phase == MpiPhase::kNotStarted && !stands_in) continue;
    if (EndedBeforeInit(process) && !std::ranges::binary_search(ended_early, index)) continue;
    members_.push_back(index);
    if (process.rank < 0) continue;
    const auto [entry, fresh] = ranks_.try_emplace(process.rank, index);
    if (!fresh) entry->second.reset();
  }
  for (const model::RankRange& range : MissingRanks(job)) missing_ += range.count;
  missing_ += RanksBeforeMpi(job).size();
}

std::optional<ProcessIndex> Roster::Find(int32_t rank) const {
  const auto found = ranks_.find(rank);
  return found == ranks_.end() ? std::nullopt : found->second;
}

}  // namespace uctrace::analysis
