#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/lost_evidence.h"
#include "analysis/state/stall.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Whether it was done with MPI, or has ended well without it.
bool HasDoneItsPart(const Situation& situation, ProcessIndex index) {
  const model::Process& process = situation.job.processes[index];
  if (process.mpi_phase == MpiPhase::kNotStarted) {
    return situation.ends.of[index].kind == EndKind::kFinished && ExitCodeOf(process) == 0 &&
           (situation.job.world_size <= 1 || EndedBeforeInit(process));
  }
  return process.mpi_phase >= MpiPhase::kFinalizing;
}

// Slow is not hung, but whoever asks about a live job wants to know who waits.
void DescribeProgress(const Situation& situation, Finding& finding) {
  model::TimeNs newest = 0;
  bool long_waits = false;
  for (const ProcessIndex index : situation.roster.members()) {
    newest =
        std::max(newest, situation.clocks.JobTime(index, situation.job.processes[index].dump.time));
    long_waits |= !situation.waits.of[index].empty() && situation.activities[index].HasLasted();
  }
  finding.summary =
      fmt::format("the job was running at {}, and had not stalled.", model::TimeText(newest));
  if (long_waits) AddStatesOfTheRest(situation, finding);
}

}  // namespace

std::vector<Finding> FindHealth(const Situation& situation) {
  const std::vector<ProcessIndex>& members = situation.roster.members();
  if (situation.ends.first || situation.roster.missing() > 0 || members.empty()) return {};
  Finding finding{FindingKind::kHealthy};
  if (IsLive(situation) && situation.ends.moment == 0) {
    const auto is_unknown = [&](ProcessIndex index) {
      return situation.activities[index].stance == Stance::kUnknown &&
             situation.job.processes[index].mpi_phase != MpiPhase::kNotStarted;
    };
    const auto is_troubled = [&](ProcessIndex index) {
      const model::Exception* exception = ExceptionBehind(situation, index);
      return situation.activities[index].stopped || (exception != nullptr && exception->uncaught);
    };
    if (IsAtAStandstill(situation) || !situation.waits.suspected.empty() ||
        !OverdueWaiters(situation).empty() || std::ranges::any_of(members, is_troubled) ||
        std::ranges::any_of(members, is_unknown) || !OutOfDate(situation).empty() ||
        !FindLostEvidence(situation).waiters.empty()) {
      return {};
    }
    DescribeProgress(situation, finding);
  } else {
    const auto is_done = [&](ProcessIndex index) { return HasDoneItsPart(situation, index); };
    if (!std::ranges::all_of(members, is_done)) return {};
    finding.summary = EndedBeforeInit(situation.job.processes[members.front()])
                          ? "every rank exited with code 0, and none called MPI_Init."
                      : situation.job.processes[members.front()].alone
                          ? "each process ran to its end, but alone: see the launcher mismatch."
                          : "the job ran to its end.";
  }
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
