// Ranks that keep the others waiting for messages, directly or through chains of neighbours.
//
// Ranks that exchange messages all the time advance at one pace. So if one works for much longer
// than the rest, they wait for it for the difference, wherever their waits are.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/extra_time.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/time_use.h"

namespace uctrace::analysis {
namespace {

constexpr uint64_t kLeastExchanges = 8;
constexpr double kLeastExtraShare = 0.25;

struct Neighbour {
  TimeUse use;
  std::vector<ProcessIndex> peers;  // Those with which it has exchanged many messages.
  double wait = 0;
  double steady = 0;  // Without its longest wait, which start-up or one hiccup may explain.
  bool visited = false;
};

using Neighbours = std::map<ProcessIndex, Neighbour>;

Neighbour NeighbourOf(const Situation& situation, ProcessIndex index) {
  const model::Process& process = situation.job.processes[index];
  Neighbour own{.use = TimeUseOf(process)};
  own.wait = own.use.run - own.use.work;
  const model::Thread* thread = own.use.state;
  if (thread == nullptr || !thread->longest_wait || process.losses.malformed > 0) return own;
  own.steady = std::max(0.0, own.wait - static_cast<double>(*thread->longest_wait));
  std::map<int32_t, std::pair<uint64_t, uint64_t>> counts;
  for (const model::Channel& channel : process.channels) {
    counts[channel.peer].first += channel.sends;
    counts[channel.peer].second += channel.received;
  }
  // In a ring, messages go to one neighbour and come from another.
  const bool receives = std::ranges::any_of(
      counts, [](const auto& entry) { return entry.second.second >= kLeastExchanges; });
  const bool sends = std::ranges::any_of(
      counts, [](const auto& entry) { return entry.second.first >= kLeastExchanges; });
  for (const auto& [rank, count] : counts) {
    const std::optional<ProcessIndex> peer = situation.roster.Find(rank);
    if (peer && sends && receives && std::max(count.first, count.second) >= kLeastExchanges)
      own.peers.push_back(*peer);
  }
  return own;
}

// Those that `first` can reach through its neighbours, with itself.
std::vector<ProcessIndex> TakeGroupOf(ProcessIndex first, Neighbours& all) {
  std::vector<ProcessIndex> group = {first};
  all[first].visited = true;
  for (size_t next = 0; next < group.size(); ++next) {
    for (const ProcessIndex peer : all[group[next]].peers) {
      const auto found = all.find(peer);
      if (found != all.end() && !found->second.peers.empty() &&
          !std::exchange(found->second.visited, true))
        group.push_back(peer);
    }
  }
  std::ranges::sort(group);
  return group;
}

model::SiteId LongestWaitSite(const model::Process& process, uint16_t thread) {
  model::SiteId longest = 0;
  for (model::SiteId id = 1; id < process.sites.size(); ++id) {
    const model::Site& site = process.sites[id];
    const OpKind kind = process.op(site.op).kind;
    if (site.thread != thread || kind == OpKind::kInit || kind == OpKind::kFinalize ||
        kind == OpKind::kFileIo || kind == OpKind::kLocal)
      continue;
    if (site.time > process.sites[longest].time) longest = id;
  }
  return longest;
}

class NeighbourLateness {
 public:
  NeighbourLateness(const model::Job& job, const Neighbours& all) : job_(job), all_(all) {}

  void Judge(const std::vector<ProcessIndex>& group) {
    const auto work_of = [&](ProcessIndex index) { return all_.at(index).use.steady_work; };
    const ProcessIndex median = LowerMedian(group, work_of);
    const ProcessIndex slowest = std::ranges::max(group, {}, work_of);
    const double typical = work_of(median);
    const Neighbour& latest = all_.at(slowest);
    const double extra = work_of(slowest) - typical;
    if (extra < 2 * kNotableNs || extra < kLeastExtraShare * latest.use.run) return;
    const auto is_late = [&](ProcessIndex index) { return work_of(index) - typical >= extra / 2; };
    // Most of them must have waited for that long, again and again, and notably for messages.
    const auto waited = [&](ProcessIndex index) {
      const Neighbour& one = all_.at(index);
      const double for_messages =
          one.use.in_messages + (one.use.starts_collectives ? 0 : one.use.in_requests);
      return !is_late(index) && one.steady - latest.steady >= extra / 2 &&
             for_messages >= extra / 4;
    };
    if (2 * std::ranges::count_if(group, waited) < std::ssize(group)) return;
    const bool is_first = finding_.culprits.empty();
    for (const ProcessIndex index : group) {
      is_late(index) ? Blame(index, all_.at(median).use.work) : Charge(index, latest);
    }
    if (is_first) ExplainExtraTime(job_, slowest, median, finding_);
  }

  std::vector<Finding> Finish() {
    if (victims_.empty()) return {};
    finding_.culprits = Distinct(finding_.culprits);
    finding_.evidence.insert(finding_.evidence.end(), waits_.begin(), waits_.end());
    const bool one = victims_.size() == 1;
    finding_.summary = fmt::format(
        "{} worked longer between messages than the others, which had to wait. That cost {} {} {}, "
        "{} of {} run.",
        Who(job_, finding_.culprits), Who(job_, Distinct(victims_)), one ? "about" : "a total of",
        TimeSpentText(cost_), ShareText(cost_, runs_), one ? "its" : "their");
    finding_.advice = kAdviceOnExtraTime;
    return Only(std::move(finding_));
  }

 private:
  void Blame(ProcessIndex index, double typical) {
    finding_.culprits.push_back(index);
    finding_.evidence.push_back({.process = index,
                                 .detail = "worked for " + TimeSpentText(all_.at(index).use.work),
                                 .note = "a typical rank for " + TimeSpentText(typical)});
  }

  void Charge(ProcessIndex index, const Neighbour& latest) {
    const Neighbour& victim = all_.at(index);
    const double cost = CostOfLateness(victim, latest);
    if (cost < kNotableNs / 2) return;
    cost_ += cost;
    runs_ += victim.use.run;
    victims_.push_back(index);
    waits_.push_back(CiteSite(job_, index,
                              LongestWaitSite(job_.processes[index], victim.use.thread), "",
                              fmt::format("lost {} of its run", ShareText(cost, victim.use.run))));
  }

  const model::Job& job_;
  const Neighbours& all_;
  Finding finding_ = {.kind = FindingKind::kLateRank};
  std::vector<Evidence> waits_;
  std::vector<ProcessIndex> victims_;
  double cost_ = 0;
  double runs_ = 0;
};

}  // namespace

std::vector<Finding> FindLateNeighbours(const Situation& situation) {
  if (situation.roster.missing() > 0) return {};  // The slowest may be among those.
  Neighbours all;
  for (const ProcessIndex index : MpiRanks(situation)) all[index] = NeighbourOf(situation, index);
  NeighbourLateness lateness(situation.job, all);
  for (auto& [index, one] : all) {
    if (!one.visited && !one.peers.empty()) lateness.Judge(TakeGroupOf(index, all));
  }
  std::vector<Finding> findings = lateness.Finish();
  // A master that keeps its workers waiting has a finding of its own.
  if (!findings.empty() && !FindSerialization(situation).empty()) findings.clear();
  return findings;
}

}  // namespace uctrace::analysis
