#include <fmt/core.h>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/frames.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

void ExplainAbort(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Process& process = situation.job.processes[index];
  std::optional<CodeLocation> place = PlaceOfLeaving(process);
  if (!place) place = PlaceOfSite(process, process.abort->site);
  finding.summary = fmt::format("{} called MPI_Abort with code {}{}", Subject(situation, {index}),
                                process.abort->code, AtText(place));
  finding.evidence.push_back({index, "MPI_Abort", fmt::format("code {}", process.abort->code)});
  if (place) Locate(finding.evidence.back(), *place);
}

void ExplainExit(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Process& process = situation.job.processes[index];
  const std::optional<CodeLocation> place = PlaceOfLeaving(process);
  const int32_t code = ExitCodeOf(process).value_or(0);
  finding.summary =
      fmt::format("{} exited with code {} {}{}", Subject(situation, {index}), code,
                  EndedBeforeInit(process) ? "before MPI_Init" : "without finishing MPI_Finalize",
                  AtText(place));
  if (place) finding.evidence.push_back(RowAt(index, *place));
  AddState(situation, index, finding);
  if (const model::Event* call = CallAtExit(process)) {
    finding.notes.push_back(fmt::format(
        "It was inside {}: a signal handler, another thread or the MPI library made it exit.",
        model::Printable(process.op(call->op).name)));
  } else if (code == 0) {
    finding.advice = EndedBeforeInit(process)
                         ? "Every process that the launcher starts has to call MPI_Init."
                         : "Every way out of the program needs MPI_Finalize or MPI_Abort.";
  }
}

}  // namespace

std::vector<Finding> FindEarlyExit(const Situation& situation) {
  const std::optional<ProcessIndex> aborted = situation.ends.FirstIf(EndKind::kAbort);
  const std::optional<ProcessIndex> first =
      aborted ? aborted : situation.ends.FirstIf(EndKind::kExit);
  if (!first) return {};
  Finding finding{FindingKind::kEarlyExit, {*first}};
  (aborted ? ExplainAbort : ExplainExit)(situation, *first, finding);
  AddReasonForLeaving(situation, {*first}, finding);
  AddStatesOfTheRest(situation, finding);
  std::vector<ProcessIndex> later;
  for (const ProcessIndex index : situation.roster.members()) {
    if (index != *first && situation.ends.of[index].kind == situation.ends.of[*first].kind) {
      later.push_back(index);
    }
  }
  if (!later.empty()) {
    finding.notes.push_back((situation.ends.rivals.empty() ? "Later, " : "Also ") +
                            GroupPhrase(situation.job, later) + " left in the same way.");
  }
  AddRivals(situation, finding);
  NoteUcxText(situation, *first, finding);
  NoteMissingRanks(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
