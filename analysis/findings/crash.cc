#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "analysis/findings/evidence.h"
#include "analysis/findings/failed_call.h"
#include "analysis/findings/last_words.h"
#include "analysis/findings/process_evidence.h"
#include "analysis/findings/rules.h"
#include "analysis/names.h"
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
  if (fault == nullptr) return model::SignalName(process.dump.death->signal.value_or(0));
  std::string text = model::SignalName(fault->signal);
  if (fault->code <= 0 || fault->code == SI_KERNEL) return text;
  if (fault->signal == SIGSEGV || fault->signal == SIGBUS)
    return text + " at address " + model::HexText(fault->address);
  if (fault->signal != SIGFPE) return text;
  if (fault->code == FPE_INTDIV) return text + " (integer division by zero)";
  if (fault->code == FPE_FLTDIV) return text + " (division by zero)";
  if (fault->code == FPE_FLTOVF) return text + " (overflow)";
  return fault->code == FPE_FLTINV ? text + " (invalid operation)" : text;
}

std::optional<CodeLocation> PlaceOfCrash(const Situation& situation, ProcessIndex index) {
  const Process& process = situation.job.processes[index];
  const model::Fault* fault = FaultOf(situation, index);
  if (fault == nullptr) return std::nullopt;
  std::optional<CodeLocation> place =
      ApplicationPlace(process, FramesOfEnd(process),
                       fault->signal == SIGABRT ? ErrorRoutines::kPassOver : ErrorRoutines::kCount);
  // A stack that was overwritten leads nowhere, but the call that the thread was in has its site.
  const model::Thread* thread = FindThread(process, fault->tid);
  if (place && place->function.empty() && thread != nullptr && thread->inside && thread->call) {
    if (auto site = PlaceOfSite(process, thread->call->site); site && !site->function.empty())
      return site;
  }
  return place;
}

// Returns whether it was inside an MPI call.
bool AddCrash(const Situation& situation, ProcessIndex index, Finding& finding) {
  const Process& process = situation.job.processes[index];
  const std::optional<CodeLocation> place = PlaceOfCrash(situation, index);
  if (!place) {
    AddState(situation, index, finding);
    return false;
  }
  const model::Thread* thread = FindThread(process, process.fault->tid);
  const bool in_call = thread != nullptr && thread->inside && thread->call &&
                       thread->call->time <= process.fault->time;
  Evidence row = RowAt(index, *place, model::SignalName(process.fault->signal));
  if (in_call) {
    const Operation call = OperationOf(process, *thread->call);
    row.call = model::Printable(process.op(call.op).name);
    row.detail = process.fault->arguments.empty() ? OperationText(process, call)
                                                  : OneLine(process.fault->arguments);
  }
  finding.evidence.push_back(std::move(row));
  return in_call;
}

// An overflow of `int`, as the agent lists it among the arguments: "displs[2]=-2147483640".
std::string NegativeArgument(std::string_view arguments) {
  for (const std::string_view mark : {"]=-", "count=-"}) {
    const size_t at = arguments.find(mark);
    if (at == std::string_view::npos) continue;
    const size_t start = arguments.rfind(' ', at) + 1;
    return OneLine(arguments.substr(start, arguments.find(',', at) - start));
  }
  return "";
}

void NoteHandler(const Process& process, const model::Fault& fault, Finding& finding) {
  if (fault.handler_returned) return;
  if (process.abort && process.abort->time > fault.time) {
    finding.notes.push_back(
        fmt::format("With its signal handler running, it then called MPI_Abort with code {}.",
                    process.abort->code));
  } else if (process.exit_time > fault.time) {
    finding.notes.push_back(fmt::format(
        "With its signal handler running, it then exited with code {}.", process.noted_exit_code));
  }
}

void ExplainCrash(const Situation& situation, ProcessIndex index, Finding& finding) {
  const Process& process = situation.job.processes[index];
  const model::Fault* fault = FaultOf(situation, index);
  const std::optional<CodeLocation> place = PlaceOfCrash(situation, index);
  const std::span<const model::Frame> frames =
      place ? FramesOfEnd(process) : std::span<const model::Frame>();
  const bool aborted = fault != nullptr && fault->signal == SIGABRT;
  const model::Exception* exception = aborted ? ExceptionBehind(situation, index) : nullptr;
  const std::string who = Subject(situation, {index});
  const bool in_call = AddCrash(situation, index, finding);
  const char* when = process.mpi_phase == MpiPhase::kFinalized ? ", after MPI_Finalize"
                     : EndedBeforeInit(process)                ? ", before MPI_Init"
                                                               : "";
  if (IsStuckInHandler(process)) {
    finding.summary = fmt::format("{} got {}{}, and {} stuck in its signal handler.", who,
                                  CauseText(process, fault), AtText(place),
                                  process.dump.death ? "was then" : "is");
  } else if (exception != nullptr && IsInRuntimeFunction(process, frames,
                                                         {"std::terminate", "cxa_throw",
                                                          "cxa_rethrow", "gxx_personality_v0"})) {
    finding.summary = fmt::format("{} died of an uncaught {}{} (SIGABRT).", who,
                                  ExceptionText(process, *exception), when);
  } else {
    finding.summary = fmt::format(
        "{} died of {}{}{}{}{}.", who, CauseText(process, fault),
        in_call ? " inside " + finding.evidence[0].call : "", AtText(place), when,
        exception != nullptr ? ", while handling " + ExceptionText(process, *exception) : "");
  }
  if (exception != nullptr) AddException(situation, index, finding);
  if (aborted && (exception == nullptr || exception->text.empty()))
    finding.summary += MessageSentence(situation, {index});
  if (fault != nullptr) NoteHandler(process, *fault, finding);
  if (!place) finding.notes.emplace_back("Its stack is not on record, so the line is unknown.");

  const std::string negative = in_call ? NegativeArgument(fault->arguments) : "";
  if (!negative.empty()) {
    finding.summary += " It was given " + negative + ".";
    finding.advice =
        "A count or displacement turns negative when it overflows an int. Use a larger datatype, "
        "or MPI's large-count calls.";
  } else if (IsInRuntimeFunction(
                 process, frames,
                 {"free", "cfree", "malloc", "calloc", "realloc", "malloc_printerr"})) {
    finding.advice =
        "The allocator found the heap damaged. The cause lies earlier: a write past the end of a "
        "block, or a block that was freed twice or never allocated. -fsanitize=address finds it.";
  } else if (in_call && !aborted) {
    finding.advice = "A crash inside MPI most often comes from a bad buffer, count or handle.";
  }
}

}  // namespace

std::vector<Finding> FindCrash(const Situation& situation) {
  const std::optional<ProcessIndex> first = situation.ends.FirstIf(EndKind::kCrash);
  if (!first) return {};
  Finding finding{FindingKind::kCrash, {*first}};
  ExplainCrash(situation, *first, finding);
  const std::string signal = CauseText(situation.job.processes[*first], FaultOf(situation, *first));
  BlameBadBuffer(situation, *first, "died of " + signal.substr(0, signal.find(' ')), finding);
  std::vector<ProcessIndex> later;
  for (const ProcessIndex index : situation.roster.members()) {
    if (index == *first || situation.ends.of[index].kind != EndKind::kCrash) continue;
    later.push_back(index);
    AddCrash(situation, index, finding);
  }
  AddStatesOfTheRest(situation, finding);

  if (!later.empty()) {
    finding.notes.push_back(fmt::format("{} crashes: {}.",
                                        situation.ends.rivals.empty() ? "Later" : "Other",
                                        GroupPhrase(situation.job, later)));
  }
  AddRivals(situation, finding);
  NoteUcxText(situation, *first, finding);
  NoteMissingRanks(situation, finding);
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
