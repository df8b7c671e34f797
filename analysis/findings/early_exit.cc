#include <fmt/core.h>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/frames.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

void ExplainAbort(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Process& process = situation.job.processes[index];
  finding.summary = fmt::format("{} called MPI_Abort with code {}.",
                                GroupName(situation.job, {index}), process.abort->code);
  finding.evidence.push_back({index, "MPI_Abort", fmt::format("code {}", process.abort->code),
                              model::SiteText(process, process.abort->site), "",
                              CallersOf(process, process.abort->site)});
  finding.advice = "The program gave up by itself. Look for its own message in the job's output.";
}

void ExplainExit(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Process& process = situation.job.processes[index];
  finding.summary = fmt::format("{} exited with code {} without finishing MPI_Finalize.",
                                GroupName(situation.job, {index}), ExitCodeOf(process).value_or(0));
  const model::Stack stack{.frames = process.sites[process.exit_site].callers};
  // On a return from main, the only frame outside libc is the entry point.
  if (const std::optional<Place> place = ApplicationPlace(process, stack);
      place && !place->callee.starts_with("__libc_start")) {
    finding.evidence.push_back({index, "", PlaceText(*place), place->site});
  }
  AddState(situation, index, finding);
  if (const model::Event* call = CallAtExit(process)) {
    finding.notes.push_back(fmt::format(
        "It was inside {}: a signal handler, another thread or the MPI library made it exit.",
        model::Printable(process.op(call->op).name)));
  }
  finding.advice =
      "Look for the rank's own message in the job's output. Every way out of the program "
      "needs MPI_Finalize or MPI_Abort.";
}

}  // namespace

std::vector<Finding> FindEarlyExit(const Situation& situation) {
  const std::optional<ProcessIndex> aborted = situation.ends.FirstIf(EndKind::kAbort);
  const std::optional<ProcessIndex> first =
      aborted ? aborted : situation.ends.FirstIf(EndKind::kExit);
  if (!first) return {};
  Finding finding{FindingKind::kEarlyExit, {*first}};
  (aborted ? ExplainAbort : ExplainExit)(situation, *first, finding);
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
  return {finding};
}

}  // namespace uctrace::analysis
