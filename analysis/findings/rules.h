// The rules. Each lives in the file of its finding's name, and is listed in analysis/diagnosis.cc.
#pragma once

#include <utility>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// A list in braces would copy it, and it may have evidence for every rank.
inline std::vector<Finding> Only(Finding finding) {
  std::vector<Finding> findings;
  findings.push_back(std::move(finding));
  return findings;
}

// ---- Verdicts ----

std::vector<Finding> FindUnreachable(const Situation& situation);
std::vector<Finding> FindSilentHosts(const Situation& situation);
std::vector<Finding> FindMpiError(const Situation& situation);
std::vector<Finding> FindCrash(const Situation& situation);
std::vector<Finding> FindEarlyExit(const Situation& situation);
std::vector<Finding> FindCollectiveMismatches(const Situation& situation);
std::vector<Finding> FindCollectiveCounts(const Situation& situation);
std::vector<Finding> FindDeadlock(const Situation& situation);
std::vector<Finding> FindAbsentRanks(const Situation& situation);
std::vector<Finding> FindKill(const Situation& situation);
std::vector<Finding> FindErrorExit(const Situation& situation);
std::vector<Finding> FindHealth(const Situation& situation);
std::vector<Finding> FindWhatIsLacking(const Situation& situation);  // Always finds one.

// ---- Observations, which never change the verdict ----

std::vector<Finding> FindLauncherMismatch(const Situation& situation);
std::vector<Finding> FindHandledErrors(const Situation& situation);
std::vector<Finding> FindDifferingCollectives(const Situation& situation);
std::vector<Finding> FindLeftoverCollectives(const Situation& situation);  // Of the same kind.
std::vector<Finding> FindUnsafeSends(const Situation& situation);
std::vector<Finding> FindSlowdown(const Situation& situation);
std::vector<Finding> FindLateRanks(const Situation& situation);
std::vector<Finding> FindLateNeighbours(const Situation& situation);  // A part of that.
std::vector<Finding> FindHotCalls(const Situation& situation);
std::vector<Finding> FindTypeMismatches(const Situation& situation);
std::vector<Finding> FindSerialization(const Situation& situation);
std::vector<Finding> FindSlowTransports(const Situation& situation);
std::vector<Finding> FindSharedCores(const Situation& situation);
std::vector<Finding> FindBacklogs(const Situation& situation);
std::vector<Finding> FindUnmatchedMessages(const Situation& situation);
std::vector<Finding> FindHandleLeaks(const Situation& situation);
std::vector<Finding> FindDifferentSettings(const Situation& situation);
std::vector<Finding> FindUnusedUcx(const Situation& situation);
std::vector<Finding> FindGpuErrors(const Situation& situation);
std::vector<Finding> FindGpuStaging(const Situation& situation);
std::vector<Finding> FindDistantAdapters(const Situation& situation);
std::vector<Finding> FindIdleGpus(const Situation& situation);

}  // namespace uctrace::analysis
