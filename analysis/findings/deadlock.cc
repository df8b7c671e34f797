#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// What the ranks of the cycle wait in.
struct Shape {
  bool sends = false;
  bool receives = false;
  bool collectives = false;
  bool epochs = false;
  bool polls = false;
  bool doubts = false;
};

Shape ShapeOf(const Situation& situation, const std::vector<ProcessIndex>& cycle) {
  Shape shape;
  for (const ProcessIndex index : cycle) {
    for (const Wait& wait : situation.waits.of[index]) {
      shape.polls |= wait.polling;
      shape.doubts |= wait.vague;
      for (const Need& need : wait.needs) {
        const OpKind kind = need.operation.kind;
        shape.sends |= kind == OpKind::kSend;
        shape.receives |= kind == OpKind::kReceive || kind == OpKind::kProbe;
        shape.collectives |= kind == OpKind::kCollective;
        shape.epochs |= kind == OpKind::kEpoch;
      }
    }
  }
  return shape;
}

std::string DeadlockAdvice(const Shape& shape, bool near_misses, size_t ranks) {
  if (shape.epochs) {
    return "Open and close each epoch, and give each lock back, before waiting for a rank that "
           "depends on it.";
  }
  if (near_misses && shape.receives) return "Check the tags and communicators of the near misses.";
  if (shape.collectives) {
    return "A collective needs all of its members, and one of them waits for something else "
           "first. Make the ranks agree on the order.";
  }
  if (shape.sends && !shape.receives) {
    return fmt::format(
        "{} a receive. Use MPI_Sendrecv, or post MPI_Irecv before sending.",
        ranks == 1 ? "It has not posted" : (ranks == 2 ? "Neither has posted" : "None has posted"));
  }
  if (shape.receives && !shape.sends) {
    if (ranks == 1) return "It has not sent itself that message. Use MPI_Isend first.";
    if (shape.doubts) return "Check that each of these receives has a send that comes before it.";
    return "What they wait for has not been sent. One must send first, or all use MPI_Sendrecv.";
  }
  return "";
}

}  // namespace

std::vector<Finding> FindDeadlock(const Situation& situation) {
  const std::vector<ProcessIndex>& cycle = situation.waits.deadlocked;
  if (cycle.empty()) return {};
  Finding finding{FindingKind::kDeadlock, cycle};
  // It is 0 where no daemon saw how long the job lived.
  const model::DurationNs waited = CommonDuration(situation, cycle);
  finding.summary =
      fmt::format("{} {}{}.", Subject(situation, cycle),
                  cycle.size() == 1 ? "has waited for itself" : "have waited for each other",
                  waited > 0 ? " for " + model::DurationText(waited) : "");
  AddStatesInFull(situation, cycle, finding);
  const bool near_misses = AddNearMissesAndTheRest(situation, cycle, finding);
  const Shape shape = ShapeOf(situation, cycle);
  if (shape.polls && IsLive(situation)) {
    finding.notes.emplace_back("Stalled so far: a polling loop may yet give up by itself.");
  }
  if (shape.doubts) {
    finding.notes.emplace_back(
        "The record does not show exactly whom each of these ranks needs, so some of them may be "
        "victims.");
  }

  NoteFate(situation, finding);
  finding.advice = DeadlockAdvice(shape, near_misses, cycle.size());
  AddExceptionsToHang(situation, cycle, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
