#include "analysis/totals/profile.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "analysis/findings/wording.h"
#include "analysis/link/protocols.h"
#include "analysis/totals/label_totals.h"
#include "analysis/totals/statistics.h"
#include "model/facts.h"

namespace uctrace::analysis {
namespace {

constexpr size_t kMostValues = 4;
constexpr size_t kBuildIdDigits = 12;

// They name the launch, the rank or a place, or repeat the job's size.
constexpr std::array kOfOneLaunch = {
    "OMPI_MCA_orte_*",
    "OMPI_MCA_prte_*",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix",
    "OMPI_MCA_PREFIXES",
    "OMPI_MCA_shmem_RUNTIME_*",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_cpu_type",
    "*HOSTNAME*",
    "SLURM_*",
    "UCTRACE_RUN_ID",
    "UCTRACE_SOCKET",
    "UCTRACE_WORK_PATH",
};

// What the processes say of each thing, which need not be the same in all.
class Survey {
 public:
  void Add(std::string_view name, std::string_view value) {
    if (!value.empty()) ++values_[std::string(name)][std::string(value)];
  }

  // With `expected`, it tells if fewer processes have a value.
  Profile::Texts Texts(size_t expected = 0) const {
    Profile::Texts texts;
    for (const auto& [name, values] : values_) {
      std::string& text = texts[name];
      size_t holders = 0;
      for (const auto& [value, count] : values) {
        if (values.size() <= kMostValues) text += (text.empty() ? "" : " | ") + value;
        holders += count;
      }
      if (text.empty()) text = fmt::format("({} different values)", values.size());
      if (holders < expected) text += " (only in some processes)";
    }
    return texts;
  }

 private:
  std::map<std::string, std::map<std::string, size_t>> values_;
};

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

void AddSurroundings(const model::Job& job, const std::vector<ProcessIndex>& members,
                     Profile& profile) {
  Survey versions;
  Survey binaries;
  Survey settings;
  std::set<Machine> hosts;
  for (const ProcessIndex index : members) {
    const model::Process& process = job.processes[index];
    hosts.insert(MachineOf(process));
    const std::string_view mpi = process.Fact(fact::kMpiVersion);
    versions.Add("MPI", mpi.substr(0, mpi.find_first_of(",\n")));
    versions.Add("UCX", process.Fact(fact::kUcxVersion));
    versions.Add("uctrace", process.Fact(fact::kAgentVersion));
    for (const model::Module& module : process.modules) {
      const std::string id = module.build_id.substr(0, kBuildIdDigits);
      const bool is_program = module.path == process.Fact(fact::kProgram);
      binaries.Add(is_program ? "program" : FileName(module.path),
                   id.empty() ? module.path : fmt::format("{} ({})", module.path, id));
    }
    settings.Add("CPUs", process.Fact(fact::kCpus));
    for (const auto& [key, value] : process.facts) {
      if (!key.starts_with(fact::kEnvironmentPrefix)) continue;
      const std::string name = key.substr(std::string_view(fact::kEnvironmentPrefix).size());
      const auto fits = [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; };
      if (std::ranges::none_of(kOfOneLaunch, fits))
        settings.Add(name, value.empty() ? "''" : value);
    }
  }
  profile.processes = members.size();
  profile.hosts = hosts.size();
  profile.versions = versions.Texts();
  profile.binaries = binaries.Texts();
  profile.settings = settings.Texts(members.size());
}

void AddTotals(const Statistics& totals, Profile& profile) {
  double run = 0;
  double waited = 0;
  for (const WaitTotal& wait : totals.waits) {
    profile.run = std::max(profile.run, wait.run);
    run += wait.run;
    waited += wait.waited;
  }
  profile.waited = run > 0 ? waited / run : 0;
  for (const CallSummary& row : SummarizeCalls(totals.mpi_calls)) {
    profile.calls[{std::string(row.sum.name)}] = {row.sum.count, row.sum.bytes,
                                                  static_cast<double>(row.sum.time)};
  }
  for (const TransportTotal& row : totals.transports) {
    Tally& tally =
        profile
            .transports[{std::string(row.transport), std::string(row.device), std::string(row.op)}];
    tally.count += row.count;
    tally.bytes += row.bytes;
  }
}

std::vector<TextPairing> Differing(const Profile::Texts& a, const Profile::Texts& b) {
  std::vector<TextPairing> rows = PairUp(a, b);
  std::erase_if(rows, [](const TextPairing& row) { return row.a == row.b; });
  return rows;
}

template <typename Field>
std::vector<TallyPairing> ByChange(const Profile::Tallies& a, const Profile::Tallies& b,
                                   Field Tally::*field) {
  std::vector<TallyPairing> rows = PairUp(a, b);
  std::ranges::stable_sort(rows, std::greater(), [&](const TallyPairing& row) {
    return std::abs(static_cast<double>(row.a.value_or(Tally{}).*field) -
                    static_cast<double>(row.b.value_or(Tally{}).*field));
  });
  return rows;
}

// An edit moves lines, and a new build addresses. So where a function has as many sites of a call
// in both runs, those of `a` take the places that they have in `b`.
void FollowMovedSites(std::vector<SiteTotal>& a, const std::vector<SiteTotal>& b) {
  const auto group_of = [](const SiteTotal& one) {
    return std::pair(one.place.call, one.place.function);
  };
  for (auto first = a.begin(); first != a.end();) {
    const auto own = std::ranges::equal_range(a, group_of(*first), {}, group_of);
    const auto theirs = std::ranges::equal_range(b, group_of(*first), {}, group_of);
    const auto has_stayed = [&](const SiteTotal& one) {
      return std::ranges::binary_search(theirs, one.place, {}, &SiteTotal::place);
    };
    first = own.end();
    if (own.size() != theirs.size() || own.front().place.function.empty() ||
        std::ranges::all_of(own, has_stayed)) {
      continue;
    }
    for (ptrdiff_t at = 0; at < std::ssize(own); ++at) own[at].place = theirs[at].place;
  }
}

void CompareSites(std::vector<SiteTotal> a, const std::vector<SiteTotal>& b,
                  Comparison& comparison) {
  FollowMovedSites(a, b);
  // A phase is told by its end. It begins where it does in the run in which it took longer.
  std::map<CallPlace, const SiteTotal*> longer;
  for (const auto* run : {&std::as_const(a), &b}) {
    for (const SiteTotal& total : *run) {
      const SiteTotal*& known = longer[total.place];
      if (known == nullptr || total.outside > known->outside) known = &total;
    }
  }
  const auto tally = [&](const std::vector<SiteTotal>& run) {
    std::pair<Profile::Tallies, Profile::Tallies> both;
    for (const SiteTotal& total : run) {
      both.first[{std::string(total.place.call), total.place.site}] = {total.count, total.bytes,
                                                                       total.time};
      if (total.outside == 0) continue;
      both.second[{PlaceText(longer[total.place]->previous), PlaceText(total.place)}] = {
          .count = total.count, .ns = total.outside};
    }
    return both;
  };
  const auto [sites_a, phases_a] = tally(a);
  const auto [sites_b, phases_b] = tally(b);
  comparison.sites = ByChange(sites_a, sites_b, &Tally::ns);
  if (!phases_a.empty() && !phases_b.empty())
    comparison.phases = ByChange(phases_a, phases_b, &Tally::ns);
}

}  // namespace

Profile ProfileOf(const model::Job& job, EventSource& source) {
  std::vector<ProcessIndex> members(job.processes.size());
  std::iota(members.begin(), members.end(), 0);
  if (std::ranges::any_of(job.processes, IsMpiRank)) {
    std::erase_if(members, [&](ProcessIndex index) { return !IsMpiRank(job.processes[index]); });
  }
  const Links links(job);
  Profile profile;
  AddSurroundings(job, members, profile);
  AddTotals(CountTotals(job, links, members), profile);
  for (const LabelStatistics& row : SummarizeLabels(CountLabels(job, members, OpKind::kRegion))) {
    profile.regions[{std::string(row.label)}] = {.count = row.total.count, .ns = row.Sum()};
  }
  for (SiteSummary& row : SummarizeSites(job, members)) profile.sites.push_back(std::move(row.sum));
  ProtocolTotals protocols;
  for (const ProcessIndex index : members) {
    CountProtocols(job, links, source, index, protocols);
    profile.whole &= source.IsWhole(index);
  }
  // Reading has added the damage that it found.
  for (const model::Problem& problem : job.problems) {
    profile.whole &= std::ranges::none_of(members, [&](ProcessIndex index) {
      return job.processes[index].dump.directory == problem.path;
    });
  }
  for (const auto& [kind, sum] : protocols.messages) {
    profile.protocols[{kind.call, std::string(Name(kind.protocol)), kind.transport}] = {
        sum.count, sum.bytes, 0, sum.smallest, sum.largest};
  }
  return profile;
}

Comparison Compare(const Profile& a, const Profile& b) {
  Comparison comparison{Differing(a.versions, b.versions),
                        Differing(a.settings, b.settings),
                        ByChange(a.protocols, b.protocols, &Tally::bytes),
                        ByChange(a.transports, b.transports, &Tally::bytes),
                        ByChange(a.calls, b.calls, &Tally::ns),
                        ByChange(a.regions, b.regions, &Tally::ns)};
  CompareSites(a.sites, b.sites, comparison);
  std::vector<TextPairing> binaries = Differing(a.binaries, b.binaries);
  std::erase_if(binaries, [](const TextPairing& row) { return !row.a || !row.b; });
  std::ranges::stable_sort(binaries, {}, [](const auto& row) { return row.key != "program"; });
  comparison.versions.insert(comparison.versions.end(), binaries.begin(), binaries.end());
  return comparison;
}

}  // namespace uctrace::analysis
