#include "analysis/diagnosis.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "analysis/findings/last_words.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/ucx_errors.h"
#include "analysis/names.h"
#include "analysis/state/outlook.h"
#include "analysis/state/rewind.h"
#include "analysis/state/stall.h"
#include "analysis/totals/label_totals.h"
#include "model/failure.h"

namespace uctrace::analysis {
namespace {

using Rule = std::vector<Finding> (*)(const Situation&);

// The first finding of these is the verdict.
const std::vector<Rule> kFailures = {
    FindSilentHosts,          FindUnreachable,      FindMpiError, FindCrash,       FindEarlyExit,
    FindCollectiveMismatches, FindCollectiveCounts, FindDeadlock, FindAbsentRanks,
};

// Without a failure, it is the first of these that finds anything.
const std::vector<Rule> kOtherVerdicts = {FindKill, FindErrorExit, FindHealth, FindWhatIsLacking};

// These never change the verdict.
const std::vector<Rule> kObservations = {
    FindLauncherMismatch,
    FindHandledErrors,
    FindDifferingCollectives,
    FindLeftoverCollectives,
    FindTypeMismatches,
    FindUnsafeSends,
    FindSlowdown,
    FindLateRanks,
    FindSerialization,
    FindHotCalls,
    FindSlowTransports,
    FindSharedCores,
    FindBacklogs,
    FindUnmatchedMessages,
    FindHandleLeaks,
    FindDifferentSettings,
    FindUnusedUcx,
    FindGpuStaging,
    FindDistantAdapters,
    FindIdleGpus,
};

std::vector<Finding> Apply(const std::vector<Rule>& rules, const Situation& situation) {
  std::vector<Finding> findings;
  for (const Rule rule : rules) std::ranges::move(rule(situation), std::back_inserter(findings));
  return findings;
}

void NoteOpenRegions(const model::Job& job, Finding& verdict) {
  constexpr size_t kMostNotes = 4;
  std::map<std::string, std::vector<ProcessIndex>> by_regions;
  for (const ProcessIndex index : verdict.culprits) {
    const std::string regions = OpenRegionsText(job.processes[index]);
    if (regions.empty() || (by_regions.size() == kMostNotes && !by_regions.contains(regions)))
      continue;
    by_regions[regions].push_back(index);
  }
  for (const auto& [regions, processes] : by_regions) {
    verdict.notes.push_back("Open regions of " + GroupName(job, processes) + ": " + regions + ".");
  }
}

bool IsOwnEnd(FindingKind kind) {
  return kind == FindingKind::kMpiError || kind == FindingKind::kCrash ||
         kind == FindingKind::kEarlyExit;
}

// Ranks that cannot reach each other abort, or seem to wait for each other.
void DropEffectsOfNetwork(std::vector<Finding>& findings) {
  const std::vector<ProcessIndex> cut_off = findings[0].culprits;
  std::erase_if(findings, [&](const Finding& one) {
    return IsOwnEnd(one.kind) || (one.kind == FindingKind::kDeadlock &&
                                  std::ranges::any_of(one.culprits, [&](ProcessIndex index) {
                                    return std::ranges::binary_search(cut_off, index);
                                  }));
  });
}

std::vector<Finding> FailuresOf(const Situation& situation) {
  std::vector<Finding> findings = Apply(kFailures, situation);
  if (!findings.empty() && findings[0].kind == FindingKind::kUnreachable)
    DropEffectsOfNetwork(findings);
  if (findings.empty() || findings[0].kind != FindingKind::kCollectiveMismatch) return findings;
  // Those that are left in a collective too many also wait for ranks that have finalized.
  std::erase_if(findings, [&](const Finding& one) {
    return one.kind == FindingKind::kAbsentRank &&
           std::ranges::all_of(one.culprits, [&](ProcessIndex index) {
             return situation.activities[index].stance == Stance::kFinalized;
           });
  });
  return findings;
}

std::vector<Finding> HangsBeforeLastMove(const Situation& situation) {
  const std::optional<model::Job> before = BeforeItsLastMove(situation);
  if (!before) return {};
  std::vector<Finding> findings = FailuresOf(Situation(*before));
  if (!findings.empty()) {
    findings[0].notes.emplace_back("It moved again only for an instant, as it was being ended.");
  }
  return findings;
}

bool HasFailedOrHangs(const Situation& situation, const Finding& verdict) {
  if (verdict.kind != FindingKind::kInconclusive) return verdict.kind != FindingKind::kHealthy;
  const auto has_failed = [&](ProcessIndex index) {
    const model::Process& process = situation.job.processes[index];
    return process.dump.death && model::IsFailure(*process.dump.death, process.mpi_phase);
  };
  return std::ranges::any_of(situation.roster.members(), has_failed) ||
         !OverdueWaiters(situation).empty() || IsAtAStandstill(situation);
}

}  // namespace

Diagnosis Diagnose(const model::Job& job) {
  const Situation situation(job);
  std::vector<Finding> findings = HangsBeforeLastMove(situation);
  if (findings.empty()) findings = FailuresOf(situation);
  for (const Rule rule : kOtherVerdicts) {
    if (findings.empty()) findings = rule(situation);
  }
  std::ranges::move(Apply(kObservations, situation), std::back_inserter(findings));
  NoteOpenRegions(job, findings.front());
  if (Finding& verdict = findings.front(); verdict.kind != FindingKind::kHealthy) {
    AddLastWords(situation, verdict);
    // The others have quoted the error of the rank that ended first.
    if (!IsOwnEnd(verdict.kind) && !situation.ends.follows_an_unseen_end)
      NoteUcxErrors(situation, verdict);
  }
  Diagnosis diagnosis{std::move(findings.front())};
  diagnosis.outlook = OutlookOf(situation, diagnosis.verdict);
  diagnosis.failed = HasFailedOrHangs(situation, diagnosis.verdict);
  diagnosis.others = FindGpuErrors(situation);  // It may be what lies behind the verdict.
  std::move(findings.begin() + 1, findings.end(), std::back_inserter(diagnosis.others));
  model::TimeNs newest = 0;
  for (const Activity& activity : situation.activities) newest = std::max(newest, activity.until);
  const model::TimeNs judged = situation.ends.moment != 0 ? situation.ends.moment : newest;
  diagnosis.clocks = situation.clocks.Report(judged, judged);
  return diagnosis;
}

}  // namespace uctrace::analysis
