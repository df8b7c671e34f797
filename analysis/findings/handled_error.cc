#include <fmt/core.h>

#include <set>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Errors after the job's first abnormal end are its consequences.
bool WasSurvived(const Situation& situation, ProcessIndex index, const model::Failure& failure) {
  const model::TimeNs moment = situation.ends.moment;
  const End& end = situation.ends.of[index];
  const model::DurationNs error =
      situation.ends.first ? situation.clocks.ErrorBetween(index, *situation.ends.first, moment)
                           : 0;
  return failure.layer == Layer::kMpi && &failure != end.failure &&
         (moment == 0 || situation.clocks.JobTime(index, failure.time) + error < moment);
}

}  // namespace

std::vector<Finding> FindHandledErrors(const Situation& situation) {
  Finding finding{FindingKind::kHandledError};
  std::set<std::string> kinds;
  bool incomplete = false;
  for (const ProcessIndex index : situation.roster.members()) {
    const model::Process& process = situation.job.processes[index];
    std::set<std::pair<model::SiteId, std::string_view>> cited;
    for (const model::Failure& failure : process.failures) {
      if (!WasSurvived(situation, index, failure)) continue;
      if (!cited.emplace(failure.call ? failure.call->site : failure.stack, failure.name).second)
        continue;
      if (kinds.empty()) NoteMpiText(failure, finding);
      kinds.insert(FailedCallName(process, failure) + " failed with " + OneLine(failure.name));
      AddFailedCall(situation, index, failure, finding);
    }
    if (cited.empty()) continue;
    finding.culprits.push_back(index);
    incomplete |= process.failure_count > process.failures.size();
  }
  if (finding.culprits.empty()) return {};
  finding.summary = fmt::format("{} in {}, which went on.",
                                kinds.size() == 1 ? *kinds.begin() : "MPI calls failed",
                                GroupPhrase(situation.job, finding.culprits));
  if (incomplete) finding.notes.emplace_back("Only a rank's first and last few errors are kept.");
  finding.advice = "Make sure that the program expects this, and checks the result.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
