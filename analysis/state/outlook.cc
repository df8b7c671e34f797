#include "analysis/state/outlook.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/state/stall.h"
#include "model/facts.h"

namespace uctrace::analysis {
namespace {

// No MPI sends so much before its receive is posted.
constexpr uint64_t kSurelyRendezvous = 512 << 10;
// Each pass lets one more link of a chain go free.
constexpr int kMostPasses = 64;

bool Polls(const Situation& situation, ProcessIndex index) {
  return std::ranges::any_of(situation.waits.of[index], &Wait::polling);
}

// It is inside a call that it cannot leave by itself, and has no other thread that may call MPI.
bool IsBlocked(const Situation& situation, ProcessIndex index) {
  const Activity& activity = situation.activities[index];
  return activity.stance == Stance::kWaiting && activity.other_threads == OtherThreads::kNone &&
         activity.HasLasted() && !situation.waits.of[index].empty() && !Polls(situation, index);
}

// The ranks that can never again do anything for another. Unlike the wait graph, it takes no wait
// for real merely because it has lasted.
class Hopeless {
 public:
  explicit Hopeless(const Situation& situation)
      : situation_(situation), in_(situation.job.processes.size()) {
    const std::vector<ProcessIndex>& members = situation.roster.members();
    for (const ProcessIndex index : members)
      in_[index] = IsBlocked(situation, index) || IsDone(index);
    for (int pass = 0; pass < kMostPasses; ++pass) {
      all_in_ = std::ranges::all_of(members, [&](ProcessIndex index) { return in_[index]; });
      least_entered_.clear();
      std::vector<ProcessIndex> free;
      for (const ProcessIndex index : members) {
        const auto holds = [&](const Wait& wait) { return Holds(index, wait); };
        if (in_[index] && !IsDone(index) && !std::ranges::all_of(situation.waits.of[index], holds))
          free.push_back(index);
      }
      if (free.empty()) return;
      for (const ProcessIndex index : free) in_[index] = false;
    }
    in_.assign(in_.size(), false);
  }

  bool HasAWaiter() const {
    return std::ranges::any_of(situation_.roster.members(),
                               [&](ProcessIndex index) { return in_[index] && !IsDone(index); });
  }

 private:
  // Inside MPI_Finalize, the callbacks of attributes may still communicate.
  bool IsDone(ProcessIndex index) const {
    return situation_.job.processes[index].mpi_phase == MpiPhase::kFinalized;
  }

  bool Holds(ProcessIndex index, const Wait& wait) {
    const auto lasts = [&](const Need& need) { return CanNeverBeMet(index, need); };
    if (!wait.any_of) return std::ranges::any_of(wait.needs, lasts);
    return wait.whole && wait.met.empty() && !wait.needs.empty() &&
           std::ranges::all_of(wait.needs, lasts);
  }

  bool CanNeverBeMet(ProcessIndex index, const Need& need) {
    const Operation& operation = need.operation;
    const std::optional<ProcessIndex> peer = situation_.roster.Find(operation.peer);
    if (operation.kind == OpKind::kCollective) {
      if (need.certainty != Certainty::kProven) return false;
      const model::Op& op = situation_.job.processes[index].op(operation.op);
      if (op.Has(kTraitFromRoot) && !op.Has(kTraitNeedsAll)) return peer && in_[*peer];
      return LeastEntered(*situation_.comms.GroupOf(index, operation.comm)) < operation.number;
    }
    if (!need.unmatched) return false;
    if (operation.kind == OpKind::kSend) {
      // Between hosts, a send that MPI would buffer may also wait for the network.
      const bool awaits_its_match =
          need.certainty == Certainty::kProven ||
          (peer && situation_.clocks.HostOf(*peer) == situation_.clocks.HostOf(index) &&
           need.certainty == Certainty::kLasting) ||
          (operation.bytes >= kSurelyRendezvous && operation.bytes != kUnknownBytes &&
           !operation.detaching &&
           (need.certainty == Certainty::kLasting || !IsRequest(index, operation)));
      if (!awaits_its_match) return false;
    }
    return operation.peer == kAnyPeer ? all_in_ : peer && in_[*peer];
  }

  bool IsRequest(ProcessIndex index, const Operation& operation) const {
    const model::Op& op = situation_.job.processes[index].op(operation.op);
    return op.Has(kTraitNonblocking) || op.Has(kTraitPersistent);
  }

  // How many collectives the hopeless member has entered that has entered fewest.
  uint64_t LeastEntered(const CommGroup& group) {
    const auto [least, fresh] = least_entered_.try_emplace(&group, UINT64_MAX);
    for (size_t i = 0; fresh && i < group.size(); ++i) {
      if (in_[group[i].process])
        least->second = std::min<uint64_t>(least->second, group[i].row->collectives);
    }
    return least->second;
  }

  const Situation& situation_;
  std::vector<bool> in_;
  bool all_in_ = false;
  std::map<const CommGroup*, uint64_t> least_entered_;
};

// All members are inside the same collective, and have called different functions.
bool AreInDifferentCalls(const Situation& situation, const Disagreement& disagreement) {
  std::set<std::string_view> names;
  for (const std::vector<Position>& side : disagreement.sides) {
    for (const Position& member : side) {
      if (!member.call || !IsBlocked(situation, member.process) ||
          AwaitedCollective(situation, member.process, member.row->comm) != disagreement.number) {
        return false;
      }
      const std::string_view name =
          situation.job.processes[member.process].op(member.call->op).name;
      names.insert(name.ends_with("_c") ? name.substr(0, name.size() - 2) : name);
    }
  }
  return names.size() > 1;
}

// Every rank is in sight, and none is doing anything that ending the job would cut short.
bool AreAllAtRest(const Situation& situation) {
  const auto rests = [&](ProcessIndex index) {
    const Activity& activity = situation.activities[index];
    const model::Process& process = situation.job.processes[index];
    // Someone may be debugging it, or it may have a timeout of its own.
    if (activity.stopped || process.dump.has_timer || !process.Fact(fact::kAlarmHandler).empty())
      return false;
    if (activity.stance == Stance::kWaiting) return activity.HasLasted();
    return process.mpi_phase == MpiPhase::kFinalizing || process.dump.death.has_value();
  };
  return situation.roster.missing() == 0 && situation.job.problems.empty() &&
         std::ranges::all_of(situation.roster.members(), rests);
}

}  // namespace

Outlook OutlookOf(const Situation& situation, const Finding& verdict) {
  const auto any_culprit = [&](const auto& test) {
    return std::ranges::any_of(verdict.culprits, test);
  };
  const auto polls = [&](ProcessIndex index) { return Polls(situation, index); };
  if (verdict.kind == FindingKind::kHealthy || verdict.kind == FindingKind::kInconclusive)
    return Outlook::kOpen;
  if (situation.ends.first) return Outlook::kSettled;
  if (verdict.kind == FindingKind::kDeadlock ? any_culprit(polls)
                                             : verdict.kind != FindingKind::kCollectiveMismatch) {
    return Outlook::kOpen;
  }
  const auto differ = [&](const Disagreement& one) { return AreInDifferentCalls(situation, one); };
  const bool hopeless =
      AreAllAtRest(situation) &&
      (Hopeless(situation).HasAWaiter() || std::ranges::any_of(situation.disagreements, differ));
  return hopeless ? Outlook::kHopeless : Outlook::kSettled;
}

}  // namespace uctrace::analysis
