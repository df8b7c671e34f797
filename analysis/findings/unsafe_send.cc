// Cycles of sends that only buffering resolved.
//
// The last messages of each kind are played again, with sends that end only once their receive is
// posted. MPI allows that for any standard send, and does it for large ones.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/link/exchanges.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Exchange;

// A process, or after those a communicator, whose steps are its collectives.
using Actor = size_t;

// An actor cannot take `step` until `other` has taken `other_step`.
struct StepNeed {
  uint64_t step = 0;
  Actor other = 0;
  uint64_t other_step = 0;
  const Exchange* own = nullptr;  // Null in a communicator.
  const Exchange* theirs = nullptr;
};

class Replay {
 public:
  explicit Replay(size_t processes) : needs_(processes) {}

  Actor AddActor() {
    needs_.emplace_back();
    return needs_.size() - 1;
  }

  // Step 0 is never waited in.
  void Add(Actor actor, const StepNeed& need) {
    if (need.step != 0) needs_[actor].push_back(need);
  }

  // Lets every actor go as far as it can.
  void Run() {
    std::vector<Actor> ready;
    std::vector<std::vector<Actor>> waiters(needs_.size());
    for (Actor actor = 0; actor < needs_.size(); ++actor) {
      std::ranges::stable_sort(needs_[actor], std::greater(), &StepNeed::step);
      ready.push_back(actor);
    }
    while (!ready.empty()) {
      const Actor actor = ready.back();
      ready.pop_back();
      const uint64_t before = NextStep(actor);
      std::vector<StepNeed>& left = needs_[actor];
      while (!left.empty() && NextStep(left.back().other) > left.back().other_step) left.pop_back();
      if (!left.empty()) waiters[left.back().other].push_back(actor);
      if (NextStep(actor) == before) continue;
      ready.insert(ready.end(), waiters[actor].begin(), waiters[actor].end());
      waiters[actor].clear();
    }
  }

  // After Run: the actors that wait in a cycle, each with its need.
  std::map<Actor, StepNeed> Cycles() const {
    std::map<Actor, StepNeed> cycles;
    std::vector<size_t> reached_from(needs_.size(), SIZE_MAX);
    for (Actor first = 0; first < needs_.size(); ++first) {
      Actor actor = first;
      for (; !needs_[actor].empty() && reached_from[actor] == SIZE_MAX;
           actor = needs_[actor].back().other) {
        reached_from[actor] = first;
      }
      if (reached_from[actor] != first) continue;
      while (cycles.emplace(actor, needs_[actor].back()).second) actor = needs_[actor].back().other;
    }
    return cycles;
  }

 private:
  uint64_t NextStep(Actor actor) const {
    return needs_[actor].empty() ? UINT64_MAX : needs_[actor].back().step;
  }

  std::vector<std::vector<StepNeed>> needs_;  // The next one last.
};

// No member leaves one before all have entered it, and so all those before it.
void AddCollectives(const Situation& situation, Replay& replay) {
  std::map<const CommGroup*, Actor> actors;
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    for (const Exchange& call : process.exchanges) {
      if (call.role != ExchangeRole::kCollective) continue;
      const CommGroup* group = situation.comms.GroupOf(index, call.comm);
      if (group == nullptr || group->front().row->inter) continue;
      const auto [actor, fresh] = actors.try_emplace(group);
      if (fresh) actor->second = replay.AddActor();
      replay.Add(index, {call.end, actor->second, call.number, &call});
      replay.Add(actor->second, {call.number, index, call.begin});
    }
  }
}

Evidence CiteNeed(const model::Job& job, ProcessIndex index, const StepNeed& need) {
  const Exchange& own = *need.own;
  if (own.role == ExchangeRole::kCollective) {
    return CiteSite(job, index, own.site, "on " + model::CommName(job.processes[index], own.comm),
                    "comes before its receive");
  }
  const bool sends = own.role == ExchangeRole::kSend;
  const std::string other_site = model::SiteText(job.processes[need.other], need.theirs->site);
  return CiteSite(job, index, own.site,
                  fmt::format("{} {} rank {}, tag {}", model::SizeText(own.bytes),
                              sends ? "to" : "from", own.peer, own.tag),
                  fmt::format("{} only later{}", sends ? "received" : "sent",
                              other_site.empty() ? "" : ", at " + other_site));
}

}  // namespace

std::vector<Finding> FindUnsafeSends(const Situation& situation) {
  const model::Job& job = situation.job;
  const std::vector<ExchangePair> pairs = PairExchanges(job, situation.roster, situation.comms);
  if (pairs.empty()) return {};
  Replay replay(job.processes.size());
  for (const auto& [sender, receiver, send, receive] : pairs) {
    replay.Add(receiver, {receive->end, sender, send->begin, receive, send});
    // No library makes an empty message wait.
    if (!send->buffered && receive->bytes != 0)
      replay.Add(sender, {send->end, receiver, receive->begin, send, receive});
  }
  if (situation.disagreements.empty()) AddCollectives(situation, replay);
  replay.Run();

  Finding finding = {.kind = FindingKind::kUnsafeSend};
  std::vector<Evidence> others;
  for (const auto& [actor, need] : replay.Cycles()) {
    if (need.own == nullptr) continue;
    finding.culprits.push_back(actor);
    (need.own->role == ExchangeRole::kSend ? finding.evidence : others)
        .push_back(CiteNeed(job, actor, need));
  }
  if (finding.evidence.empty()) return {};
  const Evidence& first = finding.evidence.front();
  finding.summary = fmt::format("{} would have deadlocked if MPI had not buffered {}{}.",
                                Who(job, finding.culprits), first.call, AtSiteOf(first));
  finding.evidence.insert(finding.evidence.end(), others.begin(), others.end());
  finding.advice =
      "Larger messages are not buffered. Use MPI_Sendrecv, or post MPI_Irecv before sending.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
