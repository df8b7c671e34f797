#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/evidence.h"
#include "analysis/findings/last_words.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// What follows "which", and what that calls for.
struct Absence {
  std::string text;
  std::string advice;
};

class Explainer {
 public:
  Explainer(const Situation& situation, const std::vector<ProcessIndex>& absent)
      : situation_(situation), absent_(absent), live_(IsLive(situation)) {}

  Absence Explain() const {
    const ProcessIndex first = absent_.front();
    const Process& process = situation_.job.processes[first];
    if (situation_.activities[first].stopped) {
      return {fmt::format("{} stopped by a signal or a debugger", Is()),
              live_ ? "Continue it with SIGCONT, or detach the debugger." : ""};
    }
    for (const ProcessIndex index : absent_) {
      const model::Exception* exception = ExceptionBehind(situation_, index);
      if (exception == nullptr) continue;
      const std::string text = ExceptionText(situation_.job.processes[index], *exception);
      return {
          fmt::format(
              "{} {} {}",
              absent_.size() == 1 ? "" : State() + ": " + GroupName(situation_.job, {index}),
              exception->uncaught ? "ended its script with an uncaught" : "did not get past", text)
              .substr(absent_.size() == 1 ? 1 : 0),
          exception->uncaught ? "With python -m mpi4py, an uncaught exception ends the whole job."
                              : ""};
    }
    if (absent_.size() == 1 && process.exit_time != 0 &&
        process.mpi_phase >= MpiPhase::kFinalizing && process.noted_exit_code != 0) {
      return {fmt::format("called MPI_Finalize on its way to exit with code {}{}",
                          process.noted_exit_code, AtText(PlaceOfLeaving(process))),
              "A rank that gives up alone has to call MPI_Abort."};
    }
    return Count(Stance::kOutside) == absent_.size() ? WhereOutside() : Absence{State()};
  }

  size_t Count(Stance stance) const {
    return std::ranges::count(absent_, stance,
                              [&](ProcessIndex i) { return situation_.activities[i].stance; });
  }

 private:
  const char* Is() const {
    return absent_.size() == 1 ? (live_ ? "is" : "was") : (live_ ? "are" : "were");
  }

  std::string State() const {
    const char* has = live_ ? (absent_.size() == 1 ? "has" : "have") : "had";
    const size_t finalized = Count(Stance::kFinalized);
    if (Count(Stance::kWaiting) > 0) return fmt::format("{} a thread outside MPI", has);
    if (finalized == absent_.size()) return fmt::format("{} called MPI_Finalize", has);
    return fmt::format("{} outside MPI{}", Is(), finalized > 0 ? " or in MPI_Finalize" : "");
  }

  // Of the thread that was last in MPI. Empty without its stack.
  std::string PlaceOutside(ProcessIndex index, const model::Stack*& stack) const {
    const Activity& activity = situation_.activities[index];
    const Process* source =
        AnyStacksSince(situation_.job, index, situation_.clocks.LocalTime(index, activity.since));
    stack = source == nullptr
                ? nullptr
                : FindStack(*source, activity.newest ? activity.newest->tid : source->own_pid);
    if (stack == nullptr) return "";
    const std::optional<CodeLocation> place = ApplicationPlace(*source, stack->frames);
    std::string text =
        stack->blocked_on.empty() ? "" : ", " + BlockedText(situation_, index, *stack);
    if (!place) return text;
    const bool named_by_site =
        place->function.empty() || place->site.starts_with(place->function + " (");
    return text + (named_by_site ? ", at " : ", in " + place->function + " at ") + place->site;
  }

  Absence WhereOutside() const {
    const model::Stack* stack = nullptr;
    const std::string place = PlaceOutside(absent_.front(), stack);
    const auto is_there = [&](ProcessIndex index) {
      const model::Stack* other = nullptr;
      return PlaceOutside(index, other) == place;
    };
    if (place.empty() || !std::ranges::all_of(absent_, is_there)) return {State()};
    return {State() + place,
            stack->blocked_on.starts_with("reading standard input")
                ? "Give the program its input. A launcher passes standard input only to rank 0."
                : ""};
  }

  const Situation& situation_;
  const std::vector<ProcessIndex>& absent_;
  bool live_;
};

// Only a signal shows where such a rank was, since it has no record until then.
std::vector<Finding> FindRanksBeforeInit(const Situation& situation) {
  Finding finding{FindingKind::kAbsentRank};
  std::vector<ProcessIndex> victims;
  for (const ProcessIndex index : situation.roster.members()) {
    const Process& process = situation.job.processes[index];
    if (EndedBeforeInit(process)) {
      finding.culprits.push_back(index);
    } else if (process.mpi_phase == MpiPhase::kStarting &&
               situation.activities[index].Duration() >= 2 * kSecond) {
      victims.push_back(index);
    }
  }
  if (finding.culprits.empty() || victims.empty() || !situation.ends.FirstIf(EndKind::kKilled))
    return {};
  const Process& first = situation.job.processes[finding.culprits.front()];
  finding.summary = fmt::format(
      "{} waited {} in MPI_Init for {}, which had not called it{}.",
      GroupPhrase(situation.job, victims), model::DurationText(CommonDuration(situation, victims)),
      Subject(situation, finding.culprits),
      finding.culprits.size() == 1 ? AtText(ApplicationPlace(first, FramesOfEnd(first))) : "");
  for (const ProcessIndex index : finding.culprits) {
    const Process& process = situation.job.processes[index];
    if (const auto place = ApplicationPlace(process, FramesOfEnd(process))) {
      finding.evidence.push_back(RowAt(index, *place, "before MPI_Init"));
    }
  }
  AddStatesOfTheRest(situation, finding);
  NoteFate(situation, finding);
  return Only(std::move(finding));
}

}  // namespace

std::vector<Finding> FindAbsentRanks(const Situation& situation) {
  const std::vector<ProcessIndex>& absent = situation.waits.absent;
  const std::vector<ProcessIndex>& victims = situation.waits.kept_waiting;
  if (absent.empty()) return FindRanksBeforeInit(situation);
  model::DurationNs longest = 0;
  for (const ProcessIndex victim : victims) {
    longest = std::max(longest, situation.activities[victim].Duration());
  }

  const Explainer explainer(situation, absent);
  const Absence absence = explainer.Explain();
  Finding finding{FindingKind::kAbsentRank, absent};
  finding.summary =
      fmt::format("{} {} waited {} for {}, which {}.", GroupPhrase(situation.job, victims),
                  victims.size() == 1 ? "has" : "have", model::DurationText(longest),
                  Subject(situation, absent), absence.text);
  finding.advice = absence.advice;
  for (const ProcessIndex index : absent) AddException(situation, index, finding);
  const bool raised = !finding.evidence.empty();
  const std::string message = raised ? "" : MessageSentence(situation, absent);
  for (const ProcessIndex index : absent) AddState(situation, index, finding);
  const bool placed =
      std::ranges::any_of(finding.evidence, [](auto& row) { return row.call.empty(); });
  AddStatesInFull(situation, victims, finding);
  if (AddNearMissesAndTheRest(situation, victims, finding) && finding.advice.empty()) {
    finding.advice = "Check the tags and communicators of the near misses.";
  }
  finding.summary += message;

  const Activity& first = situation.activities[absent.front()];
  if (explainer.Count(Stance::kFinalized) < absent.size()) {
    if (IsLive(situation)) finding.notes.emplace_back("Stalled so far: the job may yet go on.");
    if (!placed && !first.stopped) {
      finding.notes.emplace_back("No stack was taken there, so only its last call is known.");
    }
    if (absent.size() == 1 && !raised && !first.stopped) {
      if (std::string cpu = CpuSentence(situation, absent[0]); !cpu.empty())
        finding.notes.push_back(cpu);
      if (HeldFarMoreMemory(situation, absent[0]))
        finding.notes.push_back(MemorySentence(situation, absent[0]));
    }
  } else if (finding.advice.empty() && !raised && message.empty()) {
    finding.advice =
        "A call that the others count on was skipped before MPI_Finalize, or they make one call "
        "too many.";
  }
  NoteFate(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
