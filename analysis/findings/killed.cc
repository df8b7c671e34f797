#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "analysis/findings/evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/stall.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Launchers other than Hydra leave survivors at least 0.25 s before SIGTERM and 0.5 s before
// SIGKILL.
model::DurationNs LongestGapOfOneBlow(const model::Death& death) {
  return (death.signal.value_or(SIGKILL) == SIGKILL ? 450 : 200) * kMillisecond;
}

model::DurationNs LongestGap(std::vector<model::TimeNs> times) {
  std::ranges::sort(times);
  model::DurationNs longest = 0;
  for (size_t i = 1; i < times.size(); ++i) longest = std::max(longest, times[i] - times[i - 1]);
  return longest;
}

enum class Deaths : uint8_t { kApart, kTogether, kBlurred };  // The last: by the clocks' error.

// Whether the others died with the first, and not of the launcher's clean-up after it.
Deaths CompareDeaths(const Situation& situation, ProcessIndex first) {
  const model::Death& blow = *situation.job.processes[first].dump.death;
  const bool catchable = blow.signal.value_or(SIGKILL) != SIGKILL;
  std::vector<model::TimeNs> times;
  std::vector<model::TimeNs> times_here;
  model::DurationNs error = 0;
  size_t spared = 0;
  for (const ProcessIndex index : situation.roster.members()) {
    const End& end = situation.ends.of[index];
    const auto& death = situation.job.processes[index].dump.death;
    if (end.kind == EndKind::kFinished) continue;
    // A status that could not be learned may be the same.
    if (end.kind == EndKind::kKilled &&
        (death->signal == blow.signal || (!death->signal && !death->exit_code) ||
         (!blow.signal && death->signal == SIGKILL))) {
      times.push_back(end.time);
      error = std::max(error, situation.clocks.ErrorBetween(first, index, end.time));
      if (situation.clocks.HostOf(index) == situation.clocks.HostOf(first)) {
        times_here.push_back(end.time);
      }
    } else {
      ++spared;
    }
  }
  // Some ranks may catch a signal that all were sent, and die later.
  if (spared > 0 && (!catchable || times.size() < 2)) return Deaths::kApart;
  const model::DurationNs gap = LongestGap(times);
  const model::DurationNs limit = LongestGapOfOneBlow(blow);
  if (gap + error <= limit) return Deaths::kTogether;
  return gap - error > limit || LongestGap(times_here) > limit ? Deaths::kApart : Deaths::kBlurred;
}

// Then its clean-up after one death looks like a signal to all ranks.
bool CleansUpAtOnce(const model::Process& process, int32_t signal) {
  if (process.Fact(fact::kLauncher) == "hydra") return signal == SIGKILL;
  return process.Fact(fact::kEnvironmentPrefix +
                      std::string("OMPI_MCA_odls_base_sigkill_timeout")) == "0";
}

// Times alone cannot rank deaths that lie milliseconds apart.
bool AllWereOrdered(const Situation& situation) {
  return std::ranges::all_of(situation.roster.members(), [&](ProcessIndex index) {
    const auto& death = situation.job.processes[index].dump.death;
    return !death || death->order != 0;
  });
}

std::string HowText(const model::Death& death) {
  if (death.signal) return "was killed by " + model::SignalName(*death.signal);
  if (death.exit_code) return fmt::format("was made to exit with code {}", *death.exit_code);
  return "vanished, as after SIGKILL";
}

void Explain(const Situation& situation, ProcessIndex first, Finding& finding) {
  const model::Process& process = situation.job.processes[first];
  const model::Death& death = *process.dump.death;
  const std::string name = GroupName(situation.job, {first});
  const bool alone = situation.roster.members().size() == 1;
  const bool like_clean_up =
      !alone && !death.exit_code && CleansUpAtOnce(process, death.signal.value_or(SIGKILL));
  const Deaths deaths = CompareDeaths(situation, first);
  const bool together = deaths == Deaths::kTogether;
  const bool rivalled = !situation.ends.rivals.empty();
  if (death.out_of_memory) {
    finding.culprits = {first};
    finding.summary = name + " ran out of memory, and the kernel's OOM killer ended it.";
    finding.advice = "Ask for more memory, or run fewer ranks on each node.";
    AddRivals(situation, finding);
  } else if (death.time == 0 && !alone) {
    finding.summary = fmt::format("the job {}, while no daemon watched it.", HowText(death));
    finding.notes.emplace_back("Which rank died first is not known.");
    finding.advice = "Ask the scheduler and the kernel's log who ended it.";
  } else if (together && like_clean_up && !AllWereOrdered(situation)) {
    finding.summary = fmt::format("the job {}.", HowText(death));
    finding.notes.emplace_back(
        "Which rank died first is not known: its ranks were not all registered with a daemon.");
    finding.advice = "Ask the scheduler and the kernel's log who ended it.";
  } else if (together && !like_clean_up) {
    finding.summary = fmt::format("the whole job {} at once. No rank is to blame.", HowText(death));
    finding.advice = "Look for a time limit, or a cancellation by a user or the scheduler.";
  } else if (deaths == Deaths::kBlurred || (together && rivalled)) {
    finding.summary = fmt::format("the job {}.", HowText(death));
    finding.notes.emplace_back(
        "Which rank died first is not known, nor whether all were killed at once: the hosts' "
        "clocks cannot tell their deaths apart.");
    finding.advice = "Ask the scheduler and the kernel's log who ended it.";
  } else {
    finding.culprits = {first};
    finding.summary = fmt::format("{} {}, and {} the first to die.", name, HowText(death),
                                  rivalled ? "may have been" : "was");
    AddRivals(situation, finding);
    if (together) {
      finding.notes.emplace_back(
          "This launcher ends the other ranks within milliseconds, so a kill of the whole job, as "
          "at a time limit, looks the same.");
    }
    finding.advice = death.signal.value_or(SIGKILL) == SIGKILL
                         ? "Look in the kernel's log for the OOM killer, and ask the scheduler."
                         : "Find out what sent that signal.";
  }
}

}  // namespace

std::vector<Finding> FindKill(const Situation& situation) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kKilled);
  if (!first) return {};
  // Else the kill may be the clean-up after a rank of which there is no record, or the end of a
  // hang.
  const bool in_doubt = situation.roster.missing() > 0 || !situation.ends.out_of_sight.empty() ||
                        !situation.waits.suspected.empty() || IsHung(situation);
  if (in_doubt && !situation.job.processes[*first].dump.death->out_of_memory) return {};
  Finding finding{FindingKind::kKilled};
  Explain(situation, *first, finding);
  for (const ProcessIndex index : finding.culprits) AddState(situation, index, finding);
  AddStatesOfTheRest(situation, finding);
  if (situation.ends.moment != 0) {
    const model::DurationNs quiet = CommonDuration(situation, situation.roster.members());
    finding.notes.push_back(quiet < kSecond
                                ? "The job was making progress until then."
                                : fmt::format("No rank had finished an MPI call in the last {}.",
                                              model::DurationText(quiet)));
  }
  return {finding};
}

}  // namespace uctrace::analysis
