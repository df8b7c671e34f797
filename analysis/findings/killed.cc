#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "analysis/findings/evidence.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "analysis/state/lost_evidence.h"
#include "analysis/state/stall.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Launchers other than Hydra leave survivors at least 0.25 s before SIGTERM and 0.5 s before
// SIGKILL.
model::DurationNs LongestGapOfOneBlow(int32_t signal) {
  return (signal == SIGKILL ? 450 : 200) * kMillisecond;
}

// A status that could not be learned is most likely SIGKILL's. 0 for an exit that it was forced to.
int32_t SignalOf(const Situation& situation, ProcessIndex index) {
  const int32_t signal = situation.ends.of[index].signal;
  return signal != 0 || situation.job.processes[index].dump.death->exit_code ? signal : SIGKILL;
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
  const int32_t blow = SignalOf(situation, first);
  const bool catchable = blow != SIGKILL && blow != 0;
  std::vector<model::TimeNs> times;
  std::vector<model::TimeNs> times_here;
  model::DurationNs error = 0;
  size_t spared = 0;
  for (const ProcessIndex index : situation.roster.members()) {
    const End& end = situation.ends.of[index];
    if (end.kind == EndKind::kFinished) continue;
    // A status that could not be learned may be the same.
    if (end.kind == EndKind::kKilled &&
        (SignalOf(situation, index) == blow ||
         (end.signal == 0 && SignalOf(situation, index) == SIGKILL))) {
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
  const model::DurationNs limit = LongestGapOfOneBlow(blow == 0 ? SIGKILL : blow);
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

std::string HowText(const Situation& situation, ProcessIndex index) {
  const model::Death& death = *situation.job.processes[index].dump.death;
  if (const int32_t signal = situation.ends.of[index].signal; signal != 0) {
    return (death.exit_code ? "was told to end by " : "was killed by ") + model::SignalName(signal);
  }
  if (death.exit_code) return fmt::format("was made to exit with code {}", *death.exit_code);
  return "vanished, as after SIGKILL";
}

// Such a launcher learns of a death before the daemon does, and its clean-up can overtake the order
// of the hang-ups. But the survivors run on for a moment, until they need the dead rank.
std::optional<ProcessIndex> FirstDespiteCleanUp(const Situation& situation, ProcessIndex hung_up) {
  std::vector<ProcessIndex> free;  // They waited for nobody.
  std::vector<ProcessIndex> outside;
  model::DurationNs longest_wait = 0;
  for (const ProcessIndex index : situation.roster.members()) {
    if (situation.ends.of[index].kind != EndKind::kKilled) continue;
    const std::vector<Wait>& waits = situation.waits.of[index];
    if (std::ranges::any_of(waits, [](const Wait& wait) { return !wait.needs.empty(); })) {
      longest_wait = std::max(longest_wait, situation.activities[index].Duration());
      continue;
    }
    free.push_back(index);
    if (waits.empty()) outside.push_back(index);
  }
  const std::vector<ProcessIndex>& suspects = outside.empty() ? free : outside;
  // Of ranks that all poll, a measurement's noise can make one seem to work and the rest to wait.
  const auto polls = [&](ProcessIndex index) {
    const model::Thread* thread = situation.activities[index].newest;
    return thread != nullptr && !thread->polls.empty();
  };
  const bool stands_out =
      suspects.size() == 1 &&
      (!polls(suspects[0]) || std::ranges::count_if(situation.roster.members(), polls) == 1);
  if (stands_out && suspects[0] == hung_up) return hung_up;
  // A rank that the others had long been waiting for was late, which does not make it the first.
  if (stands_out && std::ranges::count(free, hung_up) == 0 && longest_wait < kSecond)
    return suspects[0];
  const auto largest = std::ranges::max_element(free, {}, [&](ProcessIndex index) {
    const std::vector<model::Usage>& usage = situation.job.processes[index].dump.usage;
    return usage.empty() ? 0 : usage.back().resident;
  });
  if (largest != free.end() && *largest == hung_up && HeldFarMoreMemory(situation, hung_up))
    return hung_up;
  return std::nullopt;
}

void BlameFirst(const Situation& situation, ProcessIndex first, bool certain, Finding& finding) {
  const int32_t signal = SignalOf(situation, first);
  const std::optional<model::Fault>& noted = situation.job.processes[first].fault;
  finding.culprits = {first};
  finding.summary = fmt::format("{} {}, and {} the first to die.", Subject(situation, {first}),
                                HowText(situation, first), certain ? "was" : "may have been");
  if (signal == SIGKILL && HeldFarMoreMemory(situation, first)) {
    finding.summary += " " + MemorySentence(situation, first);
    finding.advice = "That fits a limit on memory. The kernel's log or the scheduler will say.";
  } else if (signal == SIGKILL) {
    if (std::string memory = MemorySentence(situation, first); !memory.empty())
      finding.notes.push_back(memory);
  } else if (noted && noted->signal == signal && noted->sender_pid > 0) {
    finding.notes.push_back(
        noted->sender_pid == situation.job.processes[first].own_pid
            ? "The signal came from the process itself, or from its own system call."
            : fmt::format("The signal came from process {}.", noted->sender_pid));
  }
  AddRivals(situation, finding);
}

// The kernel sends these in answer to what the process itself did.
const char* LimitBehind(const model::Process& process, int32_t signal) {
  const std::optional<model::Fault>& noted = process.fault;
  if (!noted || noted->signal != signal ||
      (noted->code != SI_KERNEL && noted->sender_pid != process.own_pid)) {
    return nullptr;
  }
  if (signal == SIGXFSZ) return "wrote past the limit on a file's size (ulimit -f)";
  if (signal == SIGXCPU) return "reached the limit on CPU time (ulimit -t)";
  return signal == SIGPIPE ? "wrote to a pipe or socket whose reader had gone" : nullptr;
}

bool TryBlameLimit(const Situation& situation, ProcessIndex first, Finding& finding) {
  const model::Process& process = situation.job.processes[first];
  const int32_t signal = SignalOf(situation, first);
  const char* deed = LimitBehind(process, signal);
  if (deed == nullptr) return false;
  for (const ProcessIndex index : situation.roster.members()) {
    if (LimitBehind(situation.job.processes[index], signal)) finding.culprits.push_back(index);
  }
  finding.summary = fmt::format("{} {}{}, and died of {}.", Subject(situation, finding.culprits),
                                deed, AtText(ApplicationPlace(process, FramesOfEnd(process))),
                                model::SignalName(signal));
  return true;
}

std::vector<ProcessIndex> MembersWhere(const Situation& situation, const auto& holds) {
  std::vector<ProcessIndex> some;
  std::ranges::copy_if(situation.roster.members(), std::back_inserter(some), holds);
  return some;
}

// They may have been computing or hanging, so they cannot be acquitted.
std::vector<ProcessIndex> LongSilent(const Situation& situation) {
  return MembersWhere(situation, [&](ProcessIndex index) {
    const Activity& activity = situation.activities[index];
    const model::TimeNs start =
        situation.clocks.JobTime(index, situation.job.processes[index].start_time);
    return situation.ends.of[index].kind != EndKind::kFinished &&
           activity.Duration() >= std::max(kShortestTimeout, (activity.until - start) / 2);
  });
}

void ExplainOneBlow(const Situation& situation, const std::string& how, bool overdue,
                    Finding& finding) {
  const std::vector<ProcessIndex>& members = situation.roster.members();
  const std::vector<ProcessIndex> struck = MembersWhere(situation, [&](ProcessIndex index) {
    return situation.ends.of[index].kind != EndKind::kFinished;
  });
  const std::vector<ProcessIndex> silent = LongSilent(situation);
  const bool all_seen = std::ranges::none_of(members, [&](ProcessIndex index) {
    return situation.job.processes[index].losses[Drop::kThreads] > 0;
  });
  if (struck.size() < members.size()) {
    finding.summary =
        fmt::format("the job {}, when all but {} had ended.", how, Subject(situation, struck));
  } else {
    finding.summary = fmt::format("the whole job {} at once.", how);
  }
  if (!overdue && !silent.empty()) {
    finding.summary +=
        fmt::format(" By then, {} had finished no call for {}.", Subject(situation, silent),
                    model::DurationText(CommonDuration(situation, silent)));
  } else if (all_seen && !overdue && struck.size() == members.size() &&
             !IsAtAStandstill(situation) && CommonDuration(situation, members) < kShortestTimeout) {
    finding.summary += " No rank is to blame.";
    finding.advice = "Look for a time limit, or a cancellation by a user or the scheduler.";
  }
}

void ExplainKill(const Situation& situation, ProcessIndex first, Finding& finding) {
  constexpr char kLooksAlike[] =
      "This launcher ends the other ranks within milliseconds, so a kill of the whole job, as at a "
      "time limit, looks the same.";
  const model::Process& process = situation.job.processes[first];
  const model::Death& death = *process.dump.death;
  const std::string how = HowText(situation, first);
  const bool alone = situation.roster.members().size() == 1;
  const bool like_clean_up = !alone && CleansUpAtOnce(process, SignalOf(situation, first));
  const Deaths deaths = CompareDeaths(situation, first);
  const bool together = deaths == Deaths::kTogether;
  const bool rivalled = !situation.ends.rivals.empty();
  const std::vector<ProcessIndex> overdue = OverdueWaiters(situation);
  if (TryBlameLimit(situation, first, finding)) return;
  finding.summary = fmt::format("the job {}.", how);
  if (death.out_of_memory) {
    finding.culprits = {first};
    finding.summary =
        Subject(situation, {first}) + " ran out of memory, and the kernel's OOM killer ended it.";
    if (std::string memory = MemorySentence(situation, first); !memory.empty())
      finding.notes.push_back(memory);
    finding.advice = "Ask for more memory, or run fewer ranks on each node.";
    AddRivals(situation, finding);
  } else if (situation.ends.of[first].time == 0 && !alone) {
    finding.summary = fmt::format("the job {}, while no daemon watched it.", how);
    finding.notes.emplace_back("Which rank died first is not known.");
  } else if (together && like_clean_up && !AllWereOrdered(situation)) {
    finding.notes.emplace_back(
        "Which rank died first is not known: its ranks were not all registered with a daemon.");
  } else if (together && !like_clean_up) {
    ExplainOneBlow(situation, how, !overdue.empty(), finding);
  } else if (deaths == Deaths::kBlurred || (together && rivalled)) {
    finding.notes.emplace_back(
        "Which rank died first is not known, nor whether all were killed at once: the hosts' "
        "clocks cannot tell their deaths apart.");
  } else if (!together) {
    BlameFirst(situation, first, !rivalled, finding);
  } else if (const std::optional<ProcessIndex> likely = FirstDespiteCleanUp(situation, first)) {
    BlameFirst(situation, *likely, *likely == first, finding);
    finding.notes.emplace_back(kLooksAlike);
  } else {
    finding.notes.emplace_back("Which rank died first, if one did, is not known.");
    finding.notes.emplace_back(kLooksAlike);
  }
  if (!overdue.empty() && !death.out_of_memory)
    finding.summary += " By then, " + OverdueText(situation, overdue) + ".";
  const std::vector<ProcessIndex> stopped = MembersWhere(
      situation, [&](ProcessIndex index) { return situation.activities[index].stopped; });
  if (!stopped.empty()) {
    finding.summary +=
        fmt::format(" A signal or a debugger had stopped {}.", Subject(situation, stopped));
  }
}

// Why the waits in the evidence are not held against anyone.
void NoteUsualWaits(const Situation& situation, Finding& finding) {
  model::DurationNs longest = 0;
  for (const ProcessIndex index : situation.roster.members()) {
    const Activity& activity = situation.activities[index];
    if (activity.stance != Stance::kWaiting || activity.Duration() < kSecond) continue;
    if (activity.Duration() >= activity.timeout) return;
    for (const model::Thread* thread : activity.waiting)
      longest = std::max(longest, thread->longest_wait.value_or(0));
  }
  if (longest < kSecond / 2) return;
  finding.notes.push_back(
      fmt::format("The waiting ranks had come through waits of up to {} before.",
                  model::DurationText(longest)));
}

void NoteAnswer(const model::Process& process, const End& end, Finding& finding) {
  if (end.signal == 0 && process.dump.death->exit_code && !process.dump.stacks.empty()) {
    finding.notes.emplace_back(
        "A thread of the MPI library called exit, as it does when the launcher has gone.");
  }
  if (end.signal == 0 || process.dump.death->signal == end.signal) return;
  if (process.abort) {
    finding.notes.push_back(
        fmt::format("In answer to the signal, the program called MPI_Abort with code {}.",
                    process.abort->code));
  } else if (process.dump.death->exit_code) {
    finding.notes.push_back(fmt::format("In answer to the signal, the program exited with code {}.",
                                        *process.dump.death->exit_code));
  }
}

}  // namespace

std::vector<Finding> FindKill(const Situation& situation) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kKilled);
  if (!first) return {};
  // Else the kill may be the clean-up after a rank of which there is no record, or the end of a
  // hang.
  const bool in_doubt = situation.roster.missing() > 0 || !situation.ends.out_of_sight.empty() ||
                        !situation.waits.suspected.empty() || IsHung(situation) ||
                        !FindLostEvidence(situation).waiters.empty();
  if (in_doubt && !situation.job.processes[*first].dump.death->out_of_memory) return {};
  Finding finding{FindingKind::kKilled};
  ExplainKill(situation, *first, finding);
  for (const ProcessIndex index : finding.culprits) AddState(situation, index, finding);
  AddStatesOfTheRest(situation, finding);
  NoteAnswer(situation.job.processes[*first], situation.ends.of[*first], finding);
  if (situation.ends.moment == 0) return Only(std::move(finding));
  const std::vector<ProcessIndex>& members = situation.roster.members();
  const auto has_lasted = [&](ProcessIndex index) {
    return situation.activities[index].Duration() >= kSecond;
  };
  if (std::ranges::none_of(members, has_lasted)) {
    finding.notes.emplace_back("The job was making progress until then.");
  } else if (const model::DurationNs quiet = CommonDuration(situation, members); quiet >= kSecond) {
    finding.notes.push_back(
        fmt::format("No rank had finished a call in the last {}, polls that found nothing aside.",
                    model::DurationText(quiet)));
  }
  NoteUsualWaits(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
