// What is left when no verdict holds: what is known, and what is lacking.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "analysis/caveats.h"
#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/lost_evidence.h"
#include "analysis/state/stall.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

void ExplainSuspicion(const Situation& situation, Finding& finding) {
  const std::vector<ProcessIndex>& cycle = situation.waits.suspected;
  finding.summary = fmt::format("{} may be deadlocked, after {} without progress.",
                                GroupPhrase(situation.job, cycle),
                                model::DurationText(CommonDuration(situation, cycle)));
  AddStatesInFull(situation, cycle, finding);
  AddNearMissesAndTheRest(situation, cycle, finding);
  const auto any = [&](const auto& test) {
    return std::ranges::any_of(cycle,
                               [&](ProcessIndex i) { return test(situation.activities[i]); });
  };
  if (any([](const Activity& one) { return one.stance == Stance::kUnclearPolling; })) {
    finding.notes.emplace_back(
        "A rank spends time between its polls, and the record does not show whether it works or "
        "only waits.");
  }
  if (any([](const Activity& one) { return one.other_threads == OtherThreads::kOutside; })) {
    finding.notes.emplace_back("A rank has a thread outside MPI, which could yet end the wait.");
  } else if (any([](const Activity& one) { return one.other_threads == OtherThreads::kJoining; })) {
    finding.notes.emplace_back(
        "A rank has threads outside MPI, though they only seem to wait for its other threads.");
  } else if (any([](const Activity& one) { return one.other_threads == OtherThreads::kUnseen; })) {
    finding.notes.emplace_back(
        "A rank has further threads that may call MPI, and no stack shows what they do.");
  }
  finding.advice = "If nothing else in these ranks is going to communicate, it is a deadlock.";
}

void ExplainLostEvidence(const Situation& situation, const LostEvidence& lost, Finding& finding) {
  finding.summary = fmt::format(
      "{} may hang, after {} without progress. The record lacks the evidence to tell: {}.",
      GroupPhrase(situation.job, lost.waiters),
      model::DurationText(CommonDuration(situation, lost.waiters)), fmt::join(lost.reasons, "; "));
  AddStatesInFull(situation, lost.waiters, finding);
  finding.advice =
      "Check whether anything is going to end these waits; uctrace-ctl stack shows them.";
}

void ExplainMissingRanks(const Situation& situation, Finding& finding) {
  const auto all = [&](const auto& test) {
    return std::ranges::all_of(situation.roster.members(), test);
  };
  const std::vector<ProcessIndex> early = RanksBeforeMpi(situation.job);
  if (early.size() == situation.roster.missing()) {
    finding.summary = GroupPhrase(situation.job, early) + " had not called MPI_Init.";
    finding.advice = "Read the job's output; uctrace-ctl events shows the last annotations.";
    return;
  }
  finding.summary =
      fmt::format("there is no record of {} of the {} ranks",
                  situation.roster.missing() - early.size(), situation.job.world_size);
  finding.advice =
      "Gather the event directories of all nodes, and check that every rank runs under uctrace.";
  if (all([&](auto i) { return situation.job.processes[i].mpi_phase <= MpiPhase::kStarting; })) {
    finding.summary += ", and the others never got past MPI_Init.";
    finding.advice = "A rank may have hung or been killed before MPI_Init.";
  } else if (all([&](auto i) { return situation.ends.of[i].kind == EndKind::kFinished; })) {
    finding.summary += ". The others ran to their end.";
  } else {
    finding.summary += ", and the others show no cause.";
  }
}

void ExplainStaleRanks(const Situation& situation, const std::vector<ProcessIndex>& stale,
                       Finding& finding) {
  model::TimeNs newest = 0;
  for (const ProcessIndex index : stale) {
    newest = std::max(newest, situation.activities[index].until);
  }
  finding.summary = fmt::format("the record of {} stops at {}, and the others show no cause.",
                                GroupPhrase(situation.job, stale), model::TimeText(newest));
  finding.advice = "Check whether their hosts have failed, and else gather their newer dumps.";
}

void NoteLostPeer(const Situation& situation, Finding& finding) {
  const ProcessIndex first = *situation.ends.first;
  finding.notes.push_back(
      fmt::format("The first end on record is that of {}, which had lost its connection to a peer.",
                  GroupName(situation.job, {first})));
  NoteUcxText(situation, first, finding);
}

void ExplainStandstill(const Situation& situation, Finding& finding) {
  const std::vector<ProcessIndex>& members = situation.roster.members();
  std::vector<ProcessIndex> pollers;
  std::ranges::copy_if(members, std::back_inserter(pollers), [&](ProcessIndex index) {
    return situation.activities[index].stance == Stance::kUnclearPolling;
  });
  const std::string duration = model::DurationText(CommonDuration(situation, members));
  const auto all = [&](const auto& test) { return std::ranges::all_of(members, test); };
  if (all([&](auto i) { return situation.job.processes[i].mpi_phase == MpiPhase::kNotStarted; })) {
    finding.summary = fmt::format(
        "no process has made a UCX operation for {}. Without MPI, the record does not show who "
        "waits for whom.",
        duration);
    return;
  }
  std::string doubt = "none waits for another";
  if (!pollers.empty()) {
    doubt = GroupPhrase(situation.job, pollers) + " may have been working between polls";
  } else if (IsHung(situation)) {
    doubt = "the tables do not show why";
  }
  finding.summary =
      fmt::format("no rank has finished an MPI call for {}, but {}.", duration, doubt);
}

// The members that fit, and whether there are any.
template <typename Fits>
bool Gather(const Situation& situation, std::vector<ProcessIndex>& found, const Fits& fits) {
  found.clear();
  std::ranges::copy_if(situation.roster.members(), std::back_inserter(found), fits);
  return !found.empty();
}

}  // namespace

std::vector<Finding> FindWhatIsLacking(const Situation& situation) {
  Finding finding{FindingKind::kInconclusive};
  std::vector<ProcessIndex> some;
  if (Gather(situation, some, [&](auto index) { return situation.activities[index].stopped; })) {
    finding.summary = fmt::format(
        "{} {} stopped by a signal or a debugger, and no other rank has waited too long yet.",
        Subject(situation, some), some.size() == 1 ? "was" : "were");
  } else if (!situation.waits.suspected.empty()) {
    ExplainSuspicion(situation, finding);
  } else if (situation.roster.missing() > 0) {
    ExplainMissingRanks(situation, finding);
  } else if (const std::vector<ProcessIndex> stale = OutOfDate(situation); !stale.empty()) {
    ExplainStaleRanks(situation, stale, finding);
  } else if (const LostEvidence lost = FindLostEvidence(situation); !lost.waiters.empty()) {
    ExplainLostEvidence(situation, lost, finding);
  } else if (IsAtAStandstill(situation)) {
    ExplainStandstill(situation, finding);
  } else if (some = OverdueWaiters(situation); !some.empty()) {
    finding.summary = OverdueText(situation, some) + ", while other ranks went on.";
    AddStatesInFull(situation, some, finding);
    AddNearMissesAndTheRest(situation, some, finding);
    if (IsLive(situation)) finding.notes.emplace_back("Stalled so far: that wait may yet end.");
  } else {
    finding.summary = "the record does not show whether this job is sound.";
    for (const ProcessIndex index : situation.roster.members()) {
      if (situation.ends.of[index].kind != EndKind::kFinished) continue;
      const model::Process& process = situation.job.processes[index];
      if (process.mpi_phase != MpiPhase::kNotStarted) continue;
      finding.evidence.push_back({.process = index,
                                  .detail = model::DeathText(*process.dump.death),
                                  .note = "no MPI_Init on record"});
    }
  }
  AddStatesOfTheRest(situation, finding);
  AddExceptionsToHang(situation, situation.roster.members(), finding);
  if (IsLive(situation) && (IsAtAStandstill(situation) || !situation.waits.suspected.empty())) {
    finding.notes.emplace_back("Stalled so far: the job may yet go on.");
  }
  if (situation.ends.follows_an_unseen_end) NoteLostPeer(situation, finding);
  NoteFate(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
