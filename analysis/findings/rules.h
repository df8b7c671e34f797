// The rules. Each lives in the file of its finding's name, and is listed in analysis/diagnosis.cc.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// ---- Verdicts ----

// ---- Observations, which never change the verdict ----

std::vector<Finding> FindLateRanks(const Situation& situation);
std::vector<Finding> FindSerialization(const Situation& situation);
std::vector<Finding> FindSlowTransports(const Situation& situation);
std::vector<Finding> FindSharedCores(const Situation& situation);
std::vector<Finding> FindBacklogs(const Situation& situation);
std::vector<Finding> FindUnmatchedMessages(const Situation& situation);
std::vector<Finding> FindHandleLeaks(const Situation& situation);
std::vector<Finding> FindDifferentSettings(const Situation& situation);
std::vector<Finding> FindUnusedUcx(const Situation& situation);

}  // namespace uctrace::analysis
