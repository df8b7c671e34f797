// Library versions, and settings of UCX and MPI, that are not the same in all ranks.
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr size_t kMostNamed = 3;
// From this many ranks on, a variable with another value in each one names the rank.
constexpr size_t kLeastForIdentifiers = 4;

constexpr std::array kSettings = {"UCX_*", "OMPI_MCA_*", "MPIR_CVAR_*"};

// What launchers set for each rank or host, and what names a place or a device.
constexpr std::array kDifferentByNature = {
    "OMPI_MCA_orte_*",
    "OMPI_MCA_prte_*",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix*",
    "OMPI_MCA_plm*",
    "OMPI_MCA_ras*",
    "OMPI_MCA_rmaps*",
    "OMPI_MCA_routed*",
    "OMPI_MCA_hwloc_*",
    "OMPI_MCA_oob*",
    "OMPI_MCA_shmem_RUNTIME_*",
    "OMPI_MCA_mpi_oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle",
    "OMPI_MCA_cpu_type",
    "OMPI_MCA_num_procs",
    "*HOSTNAME*",
    "*dir",
    "*_DIR",
    "*_FILE",
    "*_file",
    "*_filename",
    "*_DEST",
    "*_uri",
    "UCX_*_DEVICES",
};

template <typename Patterns>
bool FitsAny(const Patterns& patterns, const char* name) {
  return std::ranges::any_of(patterns,
                             [&](auto pattern) { return fnmatch(pattern, name, 0) == 0; });
}

// What to call a fact; empty if it need not be the same in all ranks.
std::string TopicOf(std::string_view key) {
  if (key == fact::kMpiVersion) return "the MPI library";
  if (key == fact::kUcxVersion) return "the UCX version";
  if (!key.starts_with(fact::kEnvironmentPrefix)) return "";
  const std::string name(key.substr(std::string_view(fact::kEnvironmentPrefix).size()));
  const bool compared =
      FitsAny(kSettings, name.c_str()) && !FitsAny(kDifferentByNature, name.c_str());
  return compared ? model::Printable(name) : "";
}

using Value = std::optional<std::string_view>;  // Empty if the variable is not set.
using Holders = std::map<Value, std::vector<ProcessIndex>>;

// A rank that is the norm stands for all that are, so that the work stays linear in the ranks even
// where each sets a variable of its own.
class Comparison {
 public:
  Comparison(const model::Job& job, const std::vector<ProcessIndex>& ranks)
      : job_(job), ranks_(ranks) {}

  void Compare(std::string_view key, Holders holders) {
    size_t set = 0;
    for (const auto& [value, group] : holders) set += group.size();
    // A rank without a version has not started that library.
    const bool is_variable = key.starts_with(fact::kEnvironmentPrefix);
    const size_t unset = is_variable ? ranks_.size() - set : 0;
    if (holders.size() == 1 && unset == 0) return;
    if (is_variable && holders.size() == ranks_.size() && set >= kLeastForIdentifiers) return;
    const std::string topic = TopicOf(key);
    if (topic.empty()) return;
    topics_.push_back(topic);

    if (unset > set) return Report(topic, holders, "the other ranks do not set it");
    for (const ProcessIndex index : ranks_) {
      if (unset > 0 && !job_.processes[index].facts.contains(key)) holders[{}].push_back(index);
    }
    const auto size = [](const auto& entry) { return entry.second.size(); };
    const auto norm = std::ranges::max_element(holders, {}, size);
    if (std::ranges::count(holders, size(*norm), size) > 1) return Report(topic, holders, "");
    const std::string others = fmt::format("{}: {}", Who(job_, norm->second), TextOf(norm->first));
    holders.erase(norm);
    Report(topic, holders, others);
  }

  std::vector<Finding> Finish() {
    if (topics_.empty()) return {};
    std::string named;
    for (size_t i = 0; i < std::min(topics_.size(), kMostNamed); ++i) {
      named += (i == 0 ? "" : i + 1 == topics_.size() ? " and " : ", ") + topics_[i];
    }
    if (topics_.size() > kMostNamed)
      named += fmt::format(" and {} more", topics_.size() - kMostNamed);
    finding_.culprits = Distinct(finding_.culprits);
    finding_.summary =
        fmt::format("{} {} not the same in all ranks.", named, topics_.size() == 1 ? "is" : "are");
    finding_.advice =
        "Unless that is meant, look at the modules and shell start-up files of those hosts, and "
        "let the launcher pass the settings on (mpirun -x, -genv).";
    return {finding_};
  }

 private:
  static std::string TextOf(const Value& value) {
    return value ? "'" + model::Printable(*value) + "'" : "not set";
  }

  void Report(const std::string& topic, const Holders& odd, const std::string& note) {
    for (const auto& [value, group] : odd) {
      const std::string detail = fmt::format("{} is {}", topic, TextOf(value));
      for (const ProcessIndex index : group) {
        finding_.culprits.push_back(index);
        finding_.evidence.push_back({.process = index, .detail = detail, .note = note});
      }
    }
  }

  const model::Job& job_;
  const std::vector<ProcessIndex>& ranks_;
  std::vector<std::string> topics_;
  Finding finding_ = {.kind = FindingKind::kSettingsDiffer};
};

}  // namespace

std::vector<Finding> FindDifferentSettings(const Situation& situation) {
  const model::Job& job = situation.job;
  std::vector<ProcessIndex> ranks = MpiRanks(situation);
  // A fact that was lost would look like a variable that is not set.
  std::erase_if(ranks, [&](ProcessIndex index) {
    const model::Losses& losses = job.processes[index].losses;
    return losses[Drop::kOtherRows] > 0 || losses.malformed > 0;
  });
  std::map<std::string_view, Holders> facts;
  for (const ProcessIndex index : ranks) {
    for (const auto& [key, value] : job.processes[index].facts) facts[key][value].push_back(index);
  }
  Comparison comparison(job, ranks);
  for (auto& [key, holders] : facts) comparison.Compare(key, std::move(holders));
  return comparison.Finish();
}

}  // namespace uctrace::analysis
