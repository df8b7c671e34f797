#include "analysis/findings/process_evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <utility>

#include "analysis/findings/evidence.h"
#include "analysis/findings/last_words.h"
#include "analysis/names.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// Destructors and exit handlers may communicate before one of them blocks.
constexpr model::DurationNs kLongestUnwinding = 10 * kSecond;
constexpr size_t kLongestExceptionText = 200;

// What all of the group have in common and some other member has not; else empty.
template <typename Of>
std::string_view Distinction(const Situation& situation, const std::vector<ProcessIndex>& group,
                             const Of& of) {
  const std::string_view own = of(situation.job.processes[group.front()]);
  const auto shares = [&](ProcessIndex index) { return of(situation.job.processes[index]) == own; };
  return std::ranges::all_of(group, shares) &&
                 !std::ranges::all_of(situation.roster.members(), shares)
             ? own
             : std::string_view();
}

std::optional<CodeLocation> PlaceOf(const Process& process, const model::Exception& exception) {
  if (exception.place.line == 0) return PlaceOfSite(process, exception.stack);
  const model::Frame frame{.locations = {exception.place}};
  return ApplicationPlace(process, {&frame, 1});
}

std::string DescriptionOf(const model::Exception& exception) {
  const std::string text = OneLine(exception.text.substr(0, kLongestExceptionText));
  return model::Printable(exception.type) + (text.empty() ? "" : " (" + text + ")");
}

uint64_t UsualMemory(const Situation& situation, ProcessIndex except) {
  std::vector<uint64_t> sizes;
  for (const ProcessIndex index : situation.roster.members()) {
    const std::vector<model::Usage>& usage = situation.job.processes[index].dump.usage;
    if (index != except && !usage.empty()) sizes.push_back(usage.back().resident);
  }
  if (sizes.empty()) return 0;
  std::ranges::nth_element(sizes, sizes.begin() + std::ssize(sizes) / 2);
  return sizes[sizes.size() / 2];
}

std::optional<BadBuffer> RequestAt(const Situation& situation, ProcessIndex index,
                                   uint64_t address) {
  const Process& process = situation.job.processes[index];
  std::optional<BadBuffer> found;
  for (const model::Request& request : process.requests) {
    if (!request.active || !request.buffer || request.bytes == kUnknownBytes ||
        address - *request.buffer >= request.bytes) {
      continue;
    }
    // The address of a buffer that was freed may have been used again.
    if (!found || request.time < found->operation.time)
      found = {index, OperationOf(process, request), true};
  }
  return found;
}

}  // namespace

std::string Subject(const Situation& situation, const std::vector<ProcessIndex>& group) {
  std::string text = GroupPhrase(situation.job, group);
  if (group.empty()) return text;
  const Process& first = situation.job.processes[group.front()];
  std::string what(Distinction(situation, group, model::ProgramOf));
  what = model::Printable(what.substr(what.rfind('/') + 1));
  if (const uint32_t spawn = model::SpawnOf(first); spawn != 0 && group.size() == 1) {
    what += fmt::format("{}rank {} of spawned world {}", what.empty() ? "" : ", ",
                        first.rank - first.first_rank, spawn);
  }
  if (!what.empty()) text += " (" + what + ")";
  const std::string_view host =
      Distinction(situation, group, [](const Process& one) { return one.Fact(fact::kHost); });
  return host.empty() || first.rank < 0 ? text : text + " on " + model::Printable(host);
}

void Locate(Evidence& row, const CodeLocation& place) {
  row.site = place.site;
  row.callers = place.callers;
  row.callees = place.callees;
}

Evidence RowAt(ProcessIndex process, const CodeLocation& place, std::string note) {
  return {process, "", PlaceText(place), place.site, std::move(note), place.callers, place.callees};
}

std::string AtText(const std::optional<CodeLocation>& place) {
  return place ? ", at " + place->site : "";
}

const model::Exception* ExceptionBehind(const Situation& situation, ProcessIndex index) {
  const Process& process = situation.job.processes[index];
  const Process* source =
      process.exception ? &process : StacksSince(situation.job, index, process.dump.last_progress);
  if (source == nullptr || !source->exception) return nullptr;
  const model::Exception& exception = *source->exception;
  const End& end = situation.ends.of[index];
  const bool by_itself = end.kind != EndKind::kAlive && end.kind != EndKind::kKilled;
  const model::TimeNs halted =
      by_itself && end.kind != EndKind::kFinished ? end.time : situation.activities[index].since;
  const model::TimeNs raised = situation.clocks.JobTime(index, exception.time);
  // One that a signal's handler has raised, such as KeyboardInterrupt, is no cause.
  if (end.kind == EndKind::kKilled && end.time != 0 && raised >= end.time) return nullptr;
  if (by_itself && process.fault && end.kind == EndKind::kCrash &&
      exception.tid != process.fault->tid)
    return nullptr;
  const bool recent = raised == 0 || halted - raised < kLongestUnwinding ||
                      (exception.uncaught && process.mpi_phase >= MpiPhase::kFinalizing);
  return recent ? &exception : nullptr;
}

std::string ExceptionText(const Process& process, const model::Exception& exception) {
  const std::optional<CodeLocation> place = PlaceOf(process, exception);
  return DescriptionOf(exception) + (place ? " at " + place->site : "");
}

void AddException(const Situation& situation, ProcessIndex index, Finding& finding) {
  const model::Exception* exception = ExceptionBehind(situation, index);
  if (exception == nullptr) return;
  Evidence row{.process = index,
               .detail = DescriptionOf(*exception),
               .note = exception->uncaught ? "raised here, and not caught" : "raised here"};
  if (const auto place = PlaceOf(situation.job.processes[index], *exception)) Locate(row, *place);
  finding.evidence.push_back(std::move(row));
}

std::optional<CodeLocation> PlaceOfLeaving(const Process& process) {
  if (process.fault && process.exit_site == 0) return std::nullopt;  // The stack is that signal's.
  return ApplicationPlace(process, FramesOfEnd(process), ErrorRoutines::kPassOver);
}

void AddReasonForLeaving(const Situation& situation, const std::vector<ProcessIndex>& leavers,
                         Finding& finding) {
  const model::Exception* first = nullptr;
  for (const ProcessIndex index : leavers) {
    const model::Exception* exception = ExceptionBehind(situation, index);
    if (exception == nullptr) continue;
    AddException(situation, index, finding);
    if (first != nullptr) continue;
    first = exception;
    finding.summary +=
        fmt::format(", {} {}", exception->uncaught ? "because of an uncaught" : "while handling",
                    ExceptionText(situation.job.processes[index], *exception));
  }
  finding.summary += ".";
  if (first == nullptr || (first->text.empty() && !first->uncaught))
    finding.summary += MessageSentence(situation, leavers);
}

void AddExceptionsToHang(const Situation& situation, const std::vector<ProcessIndex>& processes,
                         Finding& finding) {
  bool told = false;
  for (const ProcessIndex index : processes) {
    const model::Exception* exception = ExceptionBehind(situation, index);
    if (exception == nullptr) continue;
    AddException(situation, index, finding);
    if (std::exchange(told, true)) continue;
    std::string who = Subject(situation, {index});
    who[0] = static_cast<char>(std::toupper(who[0]));
    finding.summary +=
        fmt::format(" {} got there {} {}.", who,
                    exception->uncaught ? "after an uncaught" : "while unwinding or handling",
                    ExceptionText(situation.job.processes[index], *exception));
    finding.advice =
        "Deal with that exception. A rank that cannot go on should call MPI_Abort, and no "
        "collective.";
  }
}

bool HeldFarMoreMemory(const Situation& situation, ProcessIndex index) {
  constexpr uint64_t kLeastExcess = 128 << 20;
  const std::vector<model::Usage>& usage = situation.job.processes[index].dump.usage;
  if (usage.empty()) return false;
  const uint64_t usual = UsualMemory(situation, index);
  return usual != 0 && usage.back().resident > std::max(2 * usual, usual + kLeastExcess);
}

std::string MemorySentence(const Situation& situation, ProcessIndex index) {
  const model::Dump& dump = situation.job.processes[index].dump;
  if (dump.usage.empty()) return "";
  const model::Usage& last = dump.usage.back();
  std::string text = "It held " + model::SizeText(last.resident);
  if (dump.death && dump.death->time > last.time) {
    text += " " + model::DurationText(dump.death->time - last.time) + " before its end";
  }
  // The newest sample at which it had half as much shows how fast it grew.
  const auto half = std::find_if(dump.usage.rbegin(), dump.usage.rend(), [&](const auto& sample) {
    return sample.resident <= last.resident / 2;
  });
  if (half != dump.usage.rend() && last.resident - half->resident >= 64 << 20) {
    text += fmt::format(", up from {} in {}", model::SizeText(half->resident),
                        model::DurationText(last.time - half->time));
  }
  const uint64_t usual = UsualMemory(situation, index);
  return text +
         (usual == 0 ? "." : "; the median of the other ranks was " + model::SizeText(usual) + ".");
}

std::string CpuSentence(const Situation& situation, ProcessIndex index) {
  constexpr model::DurationNs kShortest = kSecond / 2;  // The kernel counts in steps of 10 ms.
  const std::vector<model::Usage>& usage = situation.job.processes[index].dump.usage;
  const model::TimeNs since = situation.clocks.LocalTime(index, situation.activities[index].since);
  const auto first =
      std::ranges::find_if(usage, [&](const auto& one) { return one.time >= since; });
  if (first == usage.end() || usage.back().time - first->time < kShortest) return "";
  const model::DurationNs span = usage.back().time - first->time;
  const model::DurationNs used = usage.back().cpu - first->cpu;
  return fmt::format("In {} of that time it used {} CPU time.", model::DurationText(span),
                     used <= 0 ? "no" : model::DurationText(used) + " of");
}

std::optional<BadBuffer> FindBadBuffer(const Situation& situation, ProcessIndex failed) {
  const model::Job& job = situation.job;
  const Process& process = job.processes[failed];
  const std::optional<model::BadCopy>& copy = process.bad_copy;
  const model::TimeNs ended = situation.clocks.LocalTime(failed, situation.ends.of[failed].time);
  const auto is_in_failed_call = [&](const model::Thread& thread) {
    return thread.call && thread.call->time <= copy->time &&
           (thread.inside ||
            (!process.failures.empty() && process.failures.back().time >= copy->time &&
             process.failures.back().time <= copy->time + kLongestUnwinding));
  };
  // UCX prints a backtrace before it aborts.
  if (!copy || std::abs(ended - copy->time) > kLongestUnwinding ||
      std::ranges::none_of(process.threads, is_in_failed_call)) {
    const std::optional<model::Fault>& fault = process.fault;
    const model::Thread* thread = fault ? FindThread(process, fault->tid) : nullptr;
    const bool addressed = fault && (fault->signal == SIGSEGV || fault->signal == SIGBUS) &&
                           fault->code > 0 && fault->code != SI_KERNEL;
    if (!addressed || situation.ends.of[failed].kind != EndKind::kCrash || thread == nullptr ||
        !thread->inside)
      return std::nullopt;
    return RequestAt(situation, failed, fault->address);
  }
  for (const ProcessIndex index : situation.roster.members()) {
    const Process& owner = job.processes[index];
    if (owner.own_pid != copy->pid || owner.Fact(fact::kHost) != process.Fact(fact::kHost))
      continue;
    if (std::optional<BadBuffer> request = RequestAt(situation, index, copy->address))
      return request;
    for (const model::Thread& thread : owner.threads) {
      if (!thread.helper && thread.inside && thread.call) {
        return BadBuffer{index, OperationOf(owner, *thread.call)};
      }
    }
  }
  return std::nullopt;
}

}  // namespace uctrace::analysis
