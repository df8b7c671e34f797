#include <fmt/core.h>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/last_words.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

std::string AdviceOn(const model::Failure& failure) {
  if (failure.name == "MPI_ERR_TRUNCATE") {
    return "Make the counts and datatypes of both ends agree.";
  }
  if (failure.name == "MPI_ERR_RANK" || failure.name == "MPI_ERR_ROOT") {
    return "Check how that rank is computed, and the size of the communicator.";
  }
  if (failure.name == "MPI_ERR_RMA_SYNC") {
    return "Check which epochs of the window are open at this call.";
  }
  if (failure.arguments.find("]=-") != std::string::npos ||
      failure.arguments.find("count=-") != std::string::npos) {
    return "A count or displacement is negative. A large one turns so when it overflows an int.";
  }
  return "";
}

void ExplainFailure(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Process& process = situation.job.processes[index];
  const model::Failure& failure = *situation.ends.of[index].failure;
  const std::string site = FailedCallSite(process, failure);
  const bool ended_script = process.exception && process.exception->uncaught;
  const std::optional<CodeLocation> leaving = PlaceOfLeaving(process);
  finding.summary = fmt::format("{} failed in {} with {}{}", FailedCallName(process, failure),
                                Subject(situation, {index}), OneLine(failure.name),
                                site.empty() ? "" : ", at " + site);
  if (ended_script || !failure.returned) {
    finding.summary += ended_script ? ", and that ended its script." : ", and that ended the job.";
  } else {  // Only the order is on record, and not whether the program gave up for this error.
    finding.summary += fmt::format(", and the rank then gave up{}.{}", AtText(leaving).erase(0, 1),
                                   MessageSentence(situation, {index}));
  }
  AddFailedCall(situation, index, failure, finding);
  if (site.empty()) AddState(situation, index, finding);
  if (ended_script) {
    AddException(situation, index, finding);
  } else if (process.abort && process.abort->site != 0) {
    finding.evidence.push_back({index, "MPI_Abort", fmt::format("code {}", process.abort->code),
                                model::SiteText(process, process.abort->site), "gave up here"});
  } else if (failure.returned) {
    finding.notes.push_back(fmt::format("The call returned, and the rank made no other: it {}.",
                                        process.dump.death->signal ? "aborted" : "exited"));
    if (leaving) finding.evidence.push_back(RowAt(index, *leaving, "gave up here"));
  }
  NoteMpiText(failure, finding);
  finding.advice = AdviceOn(failure);
  BlameBadBuffer(situation, index, "failed with " + OneLine(failure.name), finding);
}

}  // namespace

std::vector<Finding> FindMpiError(const Situation& situation) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kError);
  if (!first) return {};
  const model::Process& process = situation.job.processes[*first];
  Finding finding{FindingKind::kMpiError, {*first}};
  if (situation.ends.of[*first].failure != nullptr) {
    ExplainFailure(situation, *first, finding);
  } else if (process.mpi_phase == MpiPhase::kFinalized) {
    finding.evidence.push_back(
        EvidenceOf(situation, *first, OperationOf(process, *CallAtExit(process))));
    finding.summary = fmt::format("{} called {} after MPI_Finalize, and that ended it.",
                                  Subject(situation, {*first}), finding.evidence[0].call);
    finding.advice = "Move that call before MPI_Finalize. It may come from a destructor.";
  } else if (EndedBeforeInit(process)) {
    const std::optional<CodeLocation> place = ApplicationPlace(process, FramesOfEnd(process));
    finding.evidence.push_back({*first, MpiFunctionIn(process, FramesOfEnd(process))});
    if (place) Locate(finding.evidence.back(), *place);
    finding.summary =
        fmt::format("{} called {} before MPI_Init{}, and that ended it.",
                    Subject(situation, {*first}), finding.evidence[0].call, AtText(place));
    finding.advice = "Move that call after MPI_Init.";
  } else if (situation.roster.missing() > 0) {
    return {};  // MPI_Init also fails when another rank has died before reaching it.
  } else {
    finding.summary =
        fmt::format("MPI could not start in {}, which {}.", Subject(situation, {*first}),
                    model::DeathText(*process.dump.death)) +
        MessageSentence(situation, {*first});
    AddState(situation, *first, finding);
  }
  AddRivals(situation, finding);
  NoteUcxText(situation, *first, finding);
  AddStatesOfTheRest(situation, finding);
  NoteMissingRanks(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
