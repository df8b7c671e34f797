#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/stall.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

constexpr size_t kMostCodes = 4;

// Whether it was done with MPI, or has ended well without it.
bool HasDoneItsPart(const Situation& situation, ProcessIndex index) {
  const model::Process& process = situation.job.processes[index];
  if (process.mpi_phase == MpiPhase::kNotStarted) {
    return situation.ends.of[index].kind == EndKind::kFinished && ExitCodeOf(process) == 0 &&
           situation.job.world_size <= 1;
  }
  return process.mpi_phase >= MpiPhase::kFinalizing;
}

void DescribeEnd(const Situation& situation, Finding& finding) {
  std::map<int32_t, std::vector<ProcessIndex>> by_code;
  std::vector<ProcessIndex> cut_off;
  for (const ProcessIndex index : situation.roster.members()) {
    const int32_t code = ExitCodeOf(situation.job.processes[index]).value_or(0);
    if (situation.ends.of[index].kind != EndKind::kFinished) {
      cut_off.push_back(index);
    } else if (code != 0 && (by_code.contains(code) || by_code.size() < kMostCodes)) {
      by_code[code].push_back(index);
    }
  }
  finding.summary = by_code.empty()
                        ? "the job ran to its end."
                        : "the job finished with MPI, but reported a failure of its own.";
  for (const auto& [code, processes] : by_code) {
    finding.notes.push_back(fmt::format("After MPI_Finalize, {} exited with code {}.",
                                        GroupPhrase(situation.job, processes), code));
  }
  if (!cut_off.empty()) {
    finding.notes.push_back("The launcher then ended " + GroupPhrase(situation.job, cut_off) + ".");
  }
}

// Slow is not hung, but whoever asks about a live job wants to know who waits.
void DescribeProgress(const Situation& situation, Finding& finding) {
  model::TimeNs newest = 0;
  bool long_waits = false;
  for (const ProcessIndex index : situation.roster.members()) {
    newest =
        std::max(newest, situation.clocks.JobTime(index, situation.job.processes[index].dump.time));
    long_waits |= !situation.waits.of[index].empty() && situation.activities[index].IsSettled();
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
    if (IsAtAStandstill(situation) || !situation.waits.suspected.empty() ||
        std::ranges::any_of(members, is_unknown) || !OutOfDate(situation).empty()) {
      return {};
    }
    DescribeProgress(situation, finding);
  } else {
    const auto is_done = [&](ProcessIndex index) { return HasDoneItsPart(situation, index); };
    if (!std::ranges::all_of(members, is_done)) return {};
    DescribeEnd(situation, finding);
  }
  return {finding};
}

}  // namespace uctrace::analysis
