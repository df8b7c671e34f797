#include "analysis/state/stall.h"

#include <algorithm>

namespace uctrace::analysis {
namespace {

// The dumps that one command asks all hosts for lie closer together than this.
constexpr model::DurationNs kLongestRound = 60 * kSecond;

// The daemon also sees progress inside a call, such as the fragments of a long transfer.
bool HasStoodStill(const Situation& situation, ProcessIndex index) {
  const Activity& activity = situation.activities[index];
  const model::TimeNs progress =
      situation.clocks.JobTime(index, situation.job.processes[index].dump.last_progress);
  return activity.IsStalled() &&
         (progress > activity.until || activity.until - progress >= activity.timeout / 2);
}

}  // namespace

uint64_t AwaitedCollective(const Situation& situation, ProcessIndex index, uint32_t comm) {
  const model::Process& process = situation.job.processes[index];
  const auto fits = [&](const Operation& one) {
    return one.kind == OpKind::kCollective && one.comm == comm;
  };
  for (const model::Thread* thread : situation.activities[index].waiting) {
    if (thread->inside && thread->call) {
      if (const Operation call = OperationOf(process, *thread->call); fits(call))
        return call.number;
    }
    for (const uint32_t request : thread->awaited) {
      if (const Operation one = OperationOf(process, process.requests[request]); fits(one)) {
        return one.number;
      }
    }
  }
  return 0;
}

std::vector<ProcessIndex> OverdueWaiters(const Situation& situation) {
  std::vector<ProcessIndex> waiters;
  for (const ProcessIndex index : situation.roster.members()) {
    const Activity& activity = situation.activities[index];
    if (activity.stance == Stance::kWaiting && activity.Duration() >= activity.timeout &&
        HasStoodStill(situation, index)) {
      waiters.push_back(index);
    }
  }
  return waiters;
}

bool IsStuck(const Situation& situation) {
  return !situation.waits.deadlocked.empty() || !situation.waits.absent.empty() ||
         IsHung(situation);
}

bool IsAtAStandstill(const Situation& situation) {
  bool any = false;
  for (const ProcessIndex index : situation.roster.members()) {
    if (situation.ends.of[index].kind == EndKind::kFinished) continue;
    if (!HasStoodStill(situation, index)) return false;
    any = true;
  }
  return any;
}

std::vector<ProcessIndex> OutOfDate(const Situation& situation) {
  if (situation.ends.first) return situation.ends.out_of_sight;
  const std::vector<ProcessIndex>& members = situation.roster.members();
  const auto until = [&](ProcessIndex index) { return situation.activities[index].until; };
  std::vector<ProcessIndex> stale;
  if (members.empty()) return stale;
  const ProcessIndex newest = std::ranges::max(members, {}, until);
  for (const ProcessIndex index : members) {
    const model::DurationNs allowed = std::max(situation.activities[index].timeout, kLongestRound) +
                                      situation.clocks.ErrorBetween(index, newest, until(newest));
    if (situation.ends.of[index].kind == EndKind::kAlive &&
        until(index) + allowed < until(newest) &&
        situation.clocks.HostOf(index) != situation.clocks.HostOf(newest)) {
      stale.push_back(index);
    }
  }
  return stale;
}

bool IsHung(const Situation& situation) {
  const std::vector<ProcessIndex>& members = situation.roster.members();
  const auto waits = [&](ProcessIndex index) { return !situation.waits.of[index].empty(); };
  const auto finalizes = [&](ProcessIndex index) {
    return situation.job.processes[index].mpi_phase == MpiPhase::kFinalizing ||
           situation.ends.of[index].kind == EndKind::kFinished;
  };
  return IsAtAStandstill(situation) &&
         (std::ranges::any_of(members, waits) || std::ranges::all_of(members, finalizes));
}

bool HaveHaltedAfter(const Situation& situation, const Disagreement& disagreement) {
  bool all_halted = true;
  bool in_collective = false;
  for (const CommMember& member : *disagreement.group) {
    const Activity& activity = situation.activities[member.process];
    const bool waits = activity.stance == Stance::kWaiting && activity.HasLasted();
    all_halted = all_halted && (waits || activity.stance == Stance::kFinalized);
    const uint64_t number =
        waits ? AwaitedCollective(situation, member.process, member.row->comm) : 0;
    if (number == disagreement.number && activity.IsStalled()) return true;
    in_collective = in_collective || number >= disagreement.number;
  }
  return all_halted && in_collective;
}

}  // namespace uctrace::analysis
