#include "analysis/state/lost_evidence.h"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/state/receive_counts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

constexpr std::array kOfWaits = {Drop::kThreads,  Drop::kChannelTags, Drop::kChannelComms,
                                 Drop::kChannels, Drop::kRequests,    Drop::kCommunicators};

constexpr char kRetiredTags[] = "messages whose tags are no longer kept";
constexpr char kRetiredComm[] = "a communicator that was freed long ago";

class LossFinder {
 public:
  explicit LossFinder(const Situation& situation) : situation_(situation) {
    // One rank's losses hide what it has sent to any other.
    for (const ProcessIndex index : situation.roster.members()) {
      const model::Losses& own = situation.job.processes[index].losses;
      for (const Drop cause : kOfWaits) sum_.dropped[static_cast<size_t>(cause)] += own[cause];
      sum_.malformed += own.malformed;
    }
    has_dropped_ = !model::LossTexts(sum_).empty();
  }

  // Whether a loss hides what the process waits for.
  bool Hides(ProcessIndex index) {
    const Process& process = situation_.job.processes[index];
    if (situation_.activities[index].stance == Stance::kUnknown) {
      return process.losses[Drop::kThreads] > 0 || process.losses.malformed > 0;
    }
    bool hides = false;
    for (const Wait& wait : situation_.waits.of[index]) {
      if (!wait.whole) {
        hides |= process.losses[Drop::kRequests] > 0;
        hides |= Note(wait.call.kind == OpKind::kOther && HasLostTags(process), kRetiredTags);
      }
      for (const Need& need : wait.needs) hides |= Hides(index, need);
    }
    return hides;
  }

  std::vector<std::string> Reasons() const {
    std::vector<std::string> reasons = model::LossTexts(sum_);
    reasons.insert(reasons.end(), retirements_.begin(), retirements_.end());
    return reasons;
  }

 private:
  bool Hides(ProcessIndex index, const Need& need) {
    const Operation& operation = need.operation;
    if (operation.kind == OpKind::kCollective) {
      const CommGroup* group = situation_.comms.GroupOf(index, operation.comm);
      return sum_[Drop::kCommunicators] > 0 && (group == nullptr || !IsComplete(*group));
    }
    if (need.certainty != Certainty::kDoubtful) return false;
    const bool retired = Note(MayHaveRetiredTag(index, operation), kRetiredTags);
    if (has_dropped_ || retired) return true;
    const Process& process = situation_.job.processes[index];
    return Note(operation.comm != kNoComm && model::FindComm(process, operation.comm) == nullptr,
                kRetiredComm);
  }

  bool MayHaveRetiredTag(ProcessIndex index, const Operation& message) const {
    const std::optional<ProcessIndex> peer = situation_.roster.Find(message.peer);
    const bool sends = message.kind == OpKind::kSend;
    if (sends && !peer) return false;
    const std::optional<ProcessIndex> sender = sends ? index : peer;
    return std::ranges::any_of(
        situation_.matcher.QueuesTo(sends ? *peer : index), [&](const Queue& queue) {
          return (queue.merged || queue.recent) && (!sender || queue.sender == *sender);
        });
  }

  bool Note(bool holds, const char* reason) {
    if (holds) retirements_.insert(reason);
    return holds;
  }

  const Situation& situation_;
  model::Losses sum_;
  bool has_dropped_ = false;
  std::set<std::string> retirements_;
};

// It releases nobody, for all that the record shows.
bool MayBeHalted(const Activity& activity) {
  return activity.stance == Stance::kFinalized ||
         (activity.stance != Stance::kRunning && activity.stance != Stance::kOutside &&
          activity.HasLasted());
}

}  // namespace

LostEvidence FindLostEvidence(const Situation& situation) {
  const std::vector<ProcessIndex>& members = situation.roster.members();
  const auto may_be_halted = [&](ProcessIndex index) {
    const Activity& activity = situation.activities[index];
    return MayBeHalted(activity) || (activity.stance == Stance::kOutside && activity.IsStalled());
  };
  // A hang takes a rank that waits, and one that it may wait for in vain.
  if (std::ranges::count_if(members, may_be_halted) < std::min<ptrdiff_t>(2, std::ssize(members))) {
    return {};
  }
  LossFinder finder(situation);
  LostEvidence lost;
  for (const ProcessIndex index : members) {
    const bool in_mpi = situation.job.processes[index].mpi_phase == MpiPhase::kRunning;
    if (in_mpi && MayBeHalted(situation.activities[index]) && finder.Hides(index)) {
      lost.waiters.push_back(index);
    }
  }
  if (!lost.waiters.empty()) lost.reasons = finder.Reasons();
  return lost;
}

}  // namespace uctrace::analysis
