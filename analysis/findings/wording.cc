#include "analysis/findings/wording.h"

#include <algorithm>

#include "analysis/names.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {

std::vector<ProcessIndex> MpiRanks(const Situation& situation) {
  std::vector<ProcessIndex> ranks;
  for (ProcessIndex index = 0; index < situation.job.processes.size(); ++index) {
    const int32_t rank = situation.job.processes[index].rank;
    if (situation.links.ProcessOfRank(rank) == index) ranks.push_back(index);
  }
  return ranks;
}

Machine MachineOf(const model::Process& process) {
  return {process.Fact(fact::kHost), process.Fact(fact::kBootId)};
}

std::vector<ProcessIndex> Distinct(std::vector<ProcessIndex> processes) {
  std::ranges::sort(processes);
  processes.erase(std::ranges::unique(processes).begin(), processes.end());
  return processes;
}

std::string Who(const model::Job& job, const std::vector<ProcessIndex>& processes) {
  constexpr size_t kLongest = 40;
  const std::vector<ProcessIndex> group = Distinct(processes);
  const std::string name = GroupName(job, group);
  return name.size() <= kLongest || group.size() == 1 ? name : ShortGroupName(job, group);
}

Evidence CiteSite(const model::Job& job, ProcessIndex process, model::SiteId site,
                  std::string detail, std::string note) {
  const model::Process& own = job.processes[process];
  return {process,           model::Printable(own.op(own.sites[site].op).name),
          std::move(detail), model::SiteText(own, site),
          std::move(note),   CallersOf(own, site)};
}

}  // namespace uctrace::analysis
