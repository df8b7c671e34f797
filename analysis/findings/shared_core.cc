// More ranks or busy threads than CPUs, in some set of CPUs that they cannot leave.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/cpus.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr model::DurationNs kLeastSpanNs = 100'000'000;
constexpr double kLeastLoadOfCpu = 1.5;

struct BoundRank {
  ProcessIndex process = 0;
  double load = 0;  // The mean number of its threads that ran or waited for a CPU.
  size_t threads = 1;
};

// The ranks of one machine, by the CPUs that they may use.
using Bindings = std::map<Cpus, std::vector<BoundRank>>;

struct Crowd {
  Cpus cpus;
  std::vector<BoundRank> ranks;

  size_t Threads() const {
    size_t threads = 0;
    for (const BoundRank& rank : ranks) threads += rank.threads;
    return threads;
  }

  // Threads that take turns of their own accord add up to no such load, however busy the host is.
  bool IsTooMany() const {
    double load = 0;
    for (const BoundRank& rank : ranks) load += rank.load;
    return ranks.size() > cpus.size() ||
           (Threads() > cpus.size() && load >= kLeastLoadOfCpu * static_cast<double>(cpus.size()));
  }
};

// `cpus` are its main thread's. Other threads count only if they are known to have no others.
BoundRank BoundRankOf(const model::Process& process, ProcessIndex index, const Cpus& cpus) {
  const model::Scheduling& counts = *process.scheduling;
  if (counts.span < kLeastSpanNs || counts.busy_cpus > cpus.size()) return {index};
  const double load =
      static_cast<double>(counts.all_cpu + counts.all_delay) / static_cast<double>(counts.span);
  if (load < kLeastLoadOfCpu) return {index, load};
  // Those that have ended show only in the load.
  return {index, load, std::max<size_t>(counts.busy_threads, std::lround(std::min(load, 1e6)))};
}

size_t CpusOfHost(const model::Process& process) {
  size_t cpus = 0;
  for (const model::NumaNode& node : process.dump.hardware.numa_nodes)
    cpus += ParseCpus(node.cpus).size();
  return cpus;
}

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
    if (!crowd.IsTooMany()) continue;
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
    machines[MachineOf(process)][cpus].push_back(BoundRankOf(process, index, cpus));
  }
  std::vector<Crowd> crowds;
  for (auto& [machine, bindings] : machines) AddCrowds(std::move(bindings), crowds);
  if (crowds.empty()) return {};

  Finding finding = {.kind = FindingKind::kSharedCore};
  const auto place = [&](const Crowd& crowd) {
    return fmt::format("{} of {}", CpusText(crowd.cpus),
                       model::Printable(job.processes[crowd.ranks[0].process].Fact(fact::kHost)));
  };
  size_t threads = 0;
  for (const Crowd& crowd : crowds) {
    const std::string detail = "confined to " + place(crowd);
    const bool threaded = crowd.Threads() > crowd.ranks.size();
    const std::string note =
        fmt::format("{} {} on {}", crowd.Threads(), threaded ? "busy threads" : "ranks",
                    model::CountText(crowd.cpus.size(), "CPU"));
    threads += crowd.Threads();
    for (const BoundRank& rank : crowd.ranks) {
      finding.culprits.push_back(rank.process);
      finding.evidence.push_back({.process = rank.process, .detail = detail, .note = note});
    }
  }
  finding.culprits = Distinct(finding.culprits);
  const std::string shared = crowds.size() == 1 ? place(crowds[0]) : "CPUs";
  if (threads == finding.culprits.size()) {
    finding.summary = fmt::format("{} had to share {}.", Who(job, finding.culprits), shared);
    finding.advice =
        "A rank that waits keeps polling, and takes its CPU from one that works. Start fewer ranks "
        "on a host, or check their binding (--bind-to core, srun --cpu-bind=cores).";
    return Only(std::move(finding));
  }
  finding.summary = fmt::format("{} busy threads of {} had to share {}.", threads,
                                Who(job, finding.culprits), shared);
  finding.advice = "Start fewer threads (OMP_NUM_THREADS), or fewer ranks on a host.";
  if (const size_t all = CpusOfHost(job.processes[crowds[0].ranks[0].process]);
      all > crowds[0].cpus.size()) {
    finding.notes.push_back(fmt::format("The host has {} CPUs.", all));
    finding.advice =
        "Give each rank a CPU for each thread (--bind-to none, --map-by slot:PE=N, srun "
        "--cpus-per-task=N), or start fewer threads (OMP_NUM_THREADS).";
  }
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
