#include "analysis/names.h"

#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr size_t kColumnWidth = 24;

std::vector<int32_t> RanksOf(const model::Job& job, const std::vector<ProcessIndex>& group) {
  std::vector<int32_t> ranks;
  for (const ProcessIndex index : group) {
    if (job.processes[index].rank >= 0) ranks.push_back(job.processes[index].rank);
  }
  return ranks;
}

}  // namespace

std::string HostAndPid(const model::Process& process) {
  const std::string_view host = process.Fact(fact::kHost);
  return (host.empty() ? "?" : model::Printable(host)) + ":" + std::to_string(process.dump.pid);
}

std::string RankOrPlace(const model::Process& process) {
  return process.rank >= 0 ? std::to_string(process.rank) : HostAndPid(process);
}

std::string GroupName(const model::Job& job, const std::vector<ProcessIndex>& group) {
  const std::vector<int32_t> ranks = RanksOf(job, group);
  const size_t others = group.size() - ranks.size();
  if (others == 0) return model::RanksText(ranks);
  if (group.size() == 1) return "process " + HostAndPid(job.processes[group[0]]);
  if (ranks.empty()) return model::CountText(others, "process");
  return model::RanksText(ranks) + " and " + model::CountText(others, "process") +
         " without a rank";
}

std::string GroupPhrase(const model::Job& job, const std::vector<ProcessIndex>& group) {
  const std::vector<int32_t> ranks = RanksOf(job, group);
  if (group.size() == 2 && ranks.size() == 2) {
    return "ranks " + std::to_string(ranks[0]) + " and " + std::to_string(ranks[1]);
  }
  const bool listed =
      ranks.size() < group.size() || model::RangesText(ranks).size() <= kColumnWidth;
  return listed ? GroupName(job, group) : model::CountText(ranks.size(), "rank");
}

std::string ShortGroupName(const model::Job& job, const std::vector<ProcessIndex>& group) {
  if (group.size() == 1) return RankOrPlace(job.processes[group[0]]);
  const std::vector<int32_t> ranks = RanksOf(job, group);
  if (ranks.size() < group.size()) return model::CountText(group.size(), "process");
  const std::string ranges = model::RangesText(ranks);
  return ranges.size() <= kColumnWidth ? ranges : model::CountText(ranks.size(), "rank");
}

}  // namespace uctrace::analysis
