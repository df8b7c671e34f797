#include "analysis/totals/profile.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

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
SiteTotals WithPlacesOf(const SiteTotals& a, const SiteTotals& b) {
  using Places = std::vector<const CallPlace*>;
  std::map<std::pair<std::string_view, std::string_view>, std::pair<Places, Places>> groups;
  for (const auto& [place, total] : a) groups[{place.call, place.function}].first.push_back(&place);
  for (const auto& [place, total] : b)
    groups[{place.call, place.function}].second.push_back(&place);
  std::map<CallPlace, CallPlace> moves;
  for (const auto& [key, group] : groups) {
    if (key.second.empty() || group.first.size() != group.second.size()) continue;
    for (size_t at = 0; at < group.first.size(); ++at) moves[*group.first[at]] = *group.second[at];
  }
  const auto moved = [&](const CallPlace& place) {
    return moves.contains(place) ? moves[place] : place;
  };
  SiteTotals placed;
  for (const auto& [place, total] : a) {
    SiteTotal& copy = placed[moved(place)] = total;
    copy.stretches.clear();
    for (const auto& [from, time] : total.stretches) copy.stretches[moved(from)] = time;
  }
  return placed;
}

// By call and site, and by the ends of each stretch.
std::pair<Profile::Tallies, Profile::Tallies> TalliesOfSites(const SiteTotals& run) {
  std::pair<Profile::Tallies, Profile::Tallies> both;
  for (const auto& [place, total] : run) {
    both.first[{std::string(place.call), place.site}] = {total.count, total.bytes, total.time};
    for (const auto& [from, time] : total.stretches)
      both.second[{PlaceText(from), PlaceText(place)}].ns += time;
  }
  return both;
}

// Of the stretch that is longer by most in `longer`, if by `least`.
std::optional<Profile::Key> KeyOfLargestGain(const SiteTotals& longer, SiteTotals shorter,
                                             double least) {
  std::optional<Profile::Key> key;
  for (const auto& [place, total] : longer) {
    for (const auto& [from, time] : total.stretches) {
      const double gain = GainOfStretch(total, shorter[place], from);
      if (gain < least) continue;
      least = gain;
      key = {PlaceText(from), PlaceText(place)};
    }
  }
  return key;
}

void CompareSites(const Profile& a, const Profile& b, Comparison& comparison) {
  const SiteTotals of_a = WithPlacesOf(a.sites, b.sites);
  const auto [sites_a, phases_a] = TalliesOfSites(of_a);
  const auto [sites_b, phases_b] = TalliesOfSites(b.sites);
  comparison.sites = ByChange(sites_a, sites_b, &Tally::ns);
  if (phases_a.empty() || phases_b.empty()) return;
  comparison.phases = ByChange(phases_a, phases_b, &Tally::ns);
  // Where a run took longer outside MPI, the waits of other ranks only follow.
  const double change = std::abs(b.run - a.run);
  if (a.processes != b.processes || change < std::min(a.run, b.run) / 10) return;
  const auto key = b.run > a.run ? KeyOfLargestGain(b.sites, of_a, change / 2)
                                 : KeyOfLargestGain(of_a, b.sites, change / 2);
  if (key) comparison.cause = *std::ranges::find(comparison.phases, *key, &TallyPairing::key);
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
  for (const ProcessIndex index : members) {
    for (const auto& [place, total] : CountSites(job.processes[index]))
      profile.sites[place] += total;
  }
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
  CompareSites(a, b, comparison);
  std::vector<TextPairing> binaries = Differing(a.binaries, b.binaries);
  std::erase_if(binaries, [](const TextPairing& row) { return !row.a || !row.b; });
  std::ranges::stable_sort(binaries, {}, [](const auto& row) { return row.key != "program"; });
  comparison.versions.insert(comparison.versions.end(), binaries.begin(), binaries.end());
  return comparison;
}

}  // namespace uctrace::analysis
