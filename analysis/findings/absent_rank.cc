#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

std::string WhereText(size_t absent, size_t finalized, bool by_a_thread, bool live) {
  const bool one = absent == 1;
  const char* has = live ? (one ? "has" : "have") : "had";
  const char* is = live ? (one ? "is" : "are") : (one ? "was" : "were");
  if (by_a_thread) return fmt::format("{} a thread outside MPI", has);
  if (finalized == absent) return fmt::format("{} called MPI_Finalize", has);
  return fmt::format("{} outside MPI{}", is, finalized > 0 ? " or in MPI_Finalize" : "");
}

}  // namespace

std::vector<Finding> FindAbsentRanks(const Situation& situation) {
  const std::vector<ProcessIndex>& absent = situation.waits.absent;
  const std::vector<ProcessIndex>& victims = situation.waits.kept_waiting;
  if (absent.empty()) return {};
  const auto count = [&](Stance stance) -> size_t {
    return std::ranges::count(
        absent, stance, [&](ProcessIndex index) { return situation.activities[index].stance; });
  };
  const size_t finalized = count(Stance::kFinalized);
  model::DurationNs longest = 0;
  for (const ProcessIndex victim : victims) {
    longest = std::max(longest, situation.activities[victim].Duration());
  }

  Finding finding{FindingKind::kAbsentRank, absent};
  const bool live = IsLive(situation);
  finding.summary =
      fmt::format("{} {} waited {} for {}, which {}.", GroupPhrase(situation.job, victims),
                  victims.size() == 1 ? "has" : "have", model::DurationText(longest),
                  GroupPhrase(situation.job, absent),
                  WhereText(absent.size(), finalized, count(Stance::kWaiting) > 0, live));
  for (const ProcessIndex index : absent) AddState(situation, index, finding);
  const bool placed =
      std::ranges::any_of(finding.evidence, [](auto& row) { return row.call.empty(); });
  AddStatesInFull(situation, victims, finding);
  const bool near_misses = AddNearMissesAndTheRest(situation, victims, finding);
  if (finalized < absent.size()) {
    if (live) finding.notes.emplace_back("Stalled so far: the job may yet go on.");
    if (!placed)
      finding.notes.emplace_back("No stack was taken there, so only its last call is known.");
    finding.advice =
        "Find out why that code does not come back to MPI. If it is only slow, raise the stall "
        "timeout.";
  } else {
    finding.advice = near_misses ? "Check the tags and communicators of the near misses."
                                 : "A call that the others count on was skipped before "
                                   "MPI_Finalize, or they make one call too many.";
  }
  NoteFate(situation, finding);
  return {finding};
}

}  // namespace uctrace::analysis
