// More ranks than CPUs in some set of CPUs that those ranks cannot leave.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/cpus.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// The ranks of one machine, by the CPUs that they may use.
using Bindings = std::map<Cpus, std::vector<ProcessIndex>>;

struct Crowd {
  Cpus cpus;
  std::vector<ProcessIndex> ranks;
};

Crowd ConfinedTo(const Cpus& cpus, const Bindings& bindings) {
  Crowd crowd = {cpus};
  for (auto entry = bindings.lower_bound({cpus.front()});
       entry != bindings.end() && entry->first.front() <= cpus.back(); ++entry) {
    if (!std::ranges::includes(cpus, entry->first)) continue;
    crowd.ranks.insert(crowd.ranks.end(), entry->second.begin(), entry->second.end());
  }
  return crowd;
}

// Tries each rank's own set, the smallest first, and then all of them together. The ranks of a
// crowd are then left out, so that a wider set is not blamed for them.
void AddCrowds(Bindings bindings, std::vector<Crowd>& crowds) {
  std::vector<Cpus> sets;
  Cpus all;
  for (const auto& [cpus, ranks] : bindings) {
    sets.push_back(cpus);
    all.insert(all.end(), cpus.begin(), cpus.end());
  }
  std::ranges::stable_sort(sets, {}, &Cpus::size);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  sets.push_back(all);
  for (const Cpus& cpus : sets) {
    Crowd crowd = ConfinedTo(cpus, bindings);
    if (crowd.ranks.size() <= cpus.size()) continue;
    std::erase_if(bindings, [&](auto& entry) { return std::ranges::includes(cpus, entry.first); });
    crowds.push_back(std::move(crowd));
  }
}

}  // namespace

std::vector<Finding> FindSharedCores(const Situation& situation) {
  const model::Job& job = situation.job;
  std::map<Machine, Bindings> machines;
  for (const ProcessIndex index : MpiRanks(situation)) {
    const model::Process& process = job.processes[index];
    const Cpus cpus = ParseCpus(process.Fact(fact::kCpus));
    if (cpus.empty() || process.Fact(fact::kHost).empty()) continue;
    machines[MachineOf(process)][cpus].push_back(index);
  }
  std::vector<Crowd> crowds;
  for (auto& [machine, bindings] : machines) AddCrowds(std::move(bindings), crowds);
  if (crowds.empty()) return {};

  Finding finding = {.kind = FindingKind::kSharedCore};
  const auto place = [&](const Crowd& crowd) {
    return fmt::format("{} of {}", CpusText(crowd.cpus),
                       model::Printable(job.processes[crowd.ranks[0]].Fact(fact::kHost)));
  };
  for (const Crowd& crowd : crowds) {
    const std::string detail = "confined to " + place(crowd);
    const std::string note = fmt::format("{} ranks on {}", crowd.ranks.size(),
                                         model::CountText(crowd.cpus.size(), "CPU"));
    for (const ProcessIndex index : crowd.ranks) {
      finding.culprits.push_back(index);
      finding.evidence.push_back({.process = index, .detail = detail, .note = note});
    }
  }
  finding.culprits = Distinct(finding.culprits);
  finding.summary = fmt::format("{} had to share {}.", Who(job, finding.culprits),
                                crowds.size() == 1 ? place(crowds[0]) : "CPUs");
  finding.advice =
      "A rank that waits keeps polling, and takes its CPU from one that works. Start fewer ranks "
      "on a host, or check their binding (--bind-to core, srun --cpu-bind=cores).";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
