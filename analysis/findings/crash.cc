#include <fmt/core.h>

#include <csignal>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/frames.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// The note may be of an earlier fault, which the process survived.
const model::Fault* FaultOf(const Situation& situation, ProcessIndex index) {
  const auto& fault = situation.job.processes[index].fault;
  const bool fatal =
      fault && situation.clocks.JobTime(index, fault->time) == situation.ends.of[index].time;
  return fatal ? &*fault : nullptr;
}

std::string CauseText(const Process& process, const model::Fault* fault) {
  const int32_t signal = fault != nullptr ? fault->signal : process.dump.death->signal.value_or(0);
  const bool addressed = fault != nullptr && fault->code > 0 && fault->code != SI_KERNEL &&
                         (signal == SIGSEGV || signal == SIGBUS);
  return model::SignalName(signal) +
         (addressed ? " at address " + model::HexText(fault->address) : "");
}

std::optional<Place> PlaceOfCrash(const Situation& situation, ProcessIndex index) {
  const Process& process = situation.job.processes[index];
  if (FaultOf(situation, index) == nullptr || process.dump.stacks.empty()) return std::nullopt;
  return ApplicationPlace(process, process.dump.stacks.front());
}

void AddCrash(const Situation& situation, ProcessIndex index, Finding& finding) {
  const Process& process = situation.job.processes[index];
  const std::optional<Place> place = PlaceOfCrash(situation, index);
  if (!place) return AddState(situation, index, finding);
  const model::Thread* thread = FindThread(process, process.fault->tid);
  Evidence row{index, "", PlaceText(*place), place->site};
  if (thread != nullptr && thread->inside && thread->call) {
    row = EvidenceOf(situation, index, OperationOf(process, *thread->call));
    row.site = place->site;
  }
  row.note = model::SignalName(process.fault->signal);
  finding.evidence.push_back(std::move(row));
}

}  // namespace

std::vector<Finding> FindCrash(const Situation& situation) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kCrash);
  if (!first) return {};
  const Process& process = situation.job.processes[*first];
  const std::optional<Place> place = PlaceOfCrash(situation, *first);
  Finding finding{FindingKind::kCrash, {*first}};
  finding.summary = fmt::format(
      "{} died of {}{}{}.", GroupName(situation.job, {*first}),
      CauseText(process, FaultOf(situation, *first)), place ? ", at " + place->site : "",
      process.mpi_phase == MpiPhase::kFinalized ? ", after MPI_Finalize" : "");
  AddCrash(situation, *first, finding);
  const bool in_mpi = place && !finding.evidence.front().call.empty();
  std::vector<ProcessIndex> later;
  for (const ProcessIndex index : situation.roster.members()) {
    if (index == *first || situation.ends.of[index].kind != EndKind::kCrash) continue;
    later.push_back(index);
    AddCrash(situation, index, finding);
  }
  AddStatesOfTheRest(situation, finding);
  if (!place) finding.notes.emplace_back("Its stack is not on record, so the line is unknown.");
  if (!later.empty()) {
    finding.notes.push_back(fmt::format("{} crashes: {}.",
                                        situation.ends.rivals.empty() ? "Later" : "Other",
                                        GroupPhrase(situation.job, later)));
  }
  AddRivals(situation, finding);
  NoteUcxText(situation, *first, finding);
  NoteMissingRanks(situation, finding);
  if (in_mpi) {
    finding.advice = "A crash inside MPI most often comes from a bad buffer, count or handle. ";
  }
  finding.advice += place ? "uctrace-ctl stack shows all of its frames."
                          : "Run it again with core dumps enabled, or under a debugger.";
  return {finding};
}

}  // namespace uctrace::analysis
