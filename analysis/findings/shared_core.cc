// More ranks than CPUs in some set of CPUs that those ranks cannot leave.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/measures/wording.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using Cpus = std::vector<int32_t>;  // In ascending order.

constexpr int32_t kMostCpus = 8192;
// The agent cuts the list short near 2 KiB, and the rest of it may hold any number of CPUs.
constexpr size_t kLongestWholeList = 2000;

// "0-3,8". Empty if it is no such list.
Cpus ParseCpus(std::string_view text) {
  if (text.size() > kLongestWholeList) return {};
  Cpus cpus;
  for (const char* at = text.begin(); at != text.end();) {
    int32_t first = -1;
    at = std::from_chars(at, text.end(), first).ptr;
    int32_t last = first;
    if (at != text.end() && *at == '-') at = std::from_chars(at + 1, text.end(), last).ptr;
    if (first <= (cpus.empty() ? -1 : cpus.back()) || last < first || last >= kMostCpus) return {};
    if (at != text.end() && *at != ',') return {};
    if (at != text.end()) ++at;
    while (first <= last) cpus.push_back(first++);
  }
  return cpus;
}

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

std::string CpusText(const Cpus& cpus) {
  return (cpus.size() == 1 ? "CPU " : "CPUs ") + model::RangesText(cpus);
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
  return {finding};
}

}  // namespace uctrace::analysis
