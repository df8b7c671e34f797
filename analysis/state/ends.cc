#include "analysis/state/ends.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <ranges>
#include <tuple>

#include "analysis/state/frames.h"
#include "model/facts.h"
#include "model/failure.h"
#include "model/libraries.h"

namespace uctrace::analysis {
namespace {

using model::Failure;
using model::Process;
using model::TimeNs;

// The most that a handler, or a launcher, is taken to need to end a process.
constexpr model::DurationNs kReactionTime = 10 * kSecond;
// A peer can notice a death this long before the daemon does.
constexpr model::DurationNs kNoticeDelay = 200 * kMillisecond;

// From a scheduler's first signal to the end of a program that takes its time over it.
constexpr model::DurationNs kLongestGrace = 120 * kSecond;

bool WasSentByAnother(const Process& process, const model::Fault& fault) {
  return fault.code <= 0 && fault.sender_pid != process.own_pid;
}

bool HasOwnFault(const Process& process) {
  return process.fault && model::IsFaultSignal(process.fault->signal) &&
         !WasSentByAnother(process, *process.fault);
}

// Only an agent that notes the longest wait also sees a handler jump away.
bool IsInHandler(const Process& process) {
  return process.fault && !process.fault->handler_returned &&
         (process.threads.empty() || process.threads.front().longest_wait);
}

// When it asked to end; 0 if it did not, or did so unseen.
TimeNs LeavingTime(const Process& process) {
  return process.abort ? process.abort->time : process.exit_time;
}

// Whether the thread did nothing more in MPI after `time`, except call MPI_Abort.
bool WentNoFurther(const Process& process, int32_t tid, TimeNs time) {
  const model::Thread* thread = FindThread(process, tid);
  if (thread == nullptr || !thread->call) return true;
  return process.op(thread->call->op).kind == OpKind::kAbort
             ? thread->left_time <= time
             : std::max({thread->left_time, thread->call->time, thread->poll_time}) <= time;
}

// A program that checks a result, and gives up at once.
bool GaveUpAfter(const Process& process, const Failure& failure) {
  const model::Thread* thread = FindThread(process, failure.tid);
  if (thread == nullptr || !thread->call || !failure.call) return false;
  const bool aborted = process.op(thread->call->op).kind == OpKind::kAbort;
  if (thread->call->call != failure.call->call + (aborted ? 1 : 0)) return false;
  const bool asserted = process.fault && process.fault->signal == SIGABRT &&
                        process.dump.death->signal == SIGABRT &&
                        !WasSentByAnother(process, *process.fault);
  if (!aborted && !asserted && ExitCodeOf(process).value_or(0) == 0) return false;
  TimeNs end = asserted && !aborted ? process.fault->time : LeavingTime(process);
  if (end == 0) end = process.dump.death->time;
  return end - failure.time < kReactionTime;
}

bool IsStillInHandler(const Process& process, const Failure& failure) {
  if (failure.returned) return false;
  const model::Thread* thread = FindThread(process, failure.tid);
  if (thread == nullptr || !thread->call) return true;
  if (failure.call) return thread->inside && thread->call->call == failure.call->call;
  return WentNoFurther(process, failure.tid, failure.time);
}

// Python goes on to MPI_Finalize, or waits for its threads, but the script is over.
const Failure* FailureThatEndedScript(const Process& process) {
  const model::Shared<model::Exception>& raised = process.exception;
  if (!raised || !raised->uncaught) return nullptr;
  for (const Failure& failure : process.failures | std::views::reverse) {
    if (failure.layer != Layer::kMpi || failure.time > raised->time) continue;
    const bool at_once =
        failure.call && failure.call->call == raised->call && raised->time - failure.time < kSecond;
    const bool quotes_it =
        !failure.text.empty() && raised->text.starts_with(failure.text.substr(0, 64));
    return at_once || quotes_it ? &failure : nullptr;
  }
  return nullptr;
}

const Failure* FatalFailure(const Process& process) {
  for (const Failure& failure : process.failures) {
    if (failure.layer != Layer::kMpi) continue;
    if (IsStillInHandler(process, failure) || GaveUpAfter(process, failure)) return &failure;
  }
  return nullptr;
}

// It died of the fault, or the fault's handler ended it.
bool DiedOfNotedFault(const Process& process) {
  if (!HasOwnFault(process)) return false;
  const model::Fault& fault = *process.fault;
  const model::Death& death = *process.dump.death;
  if (death.signal == fault.signal && !fault.handler_returned) return true;
  if (IsInHandler(process) && (LeavingTime(process) > fault.time || IsStuckInHandler(process))) {
    return true;
  }
  if (!WentNoFurther(process, fault.tid, fault.time)) return false;
  const TimeNs leaving = LeavingTime(process);
  const TimeNs end = leaving != 0 ? leaving : death.time;
  if (end - fault.time > kReactionTime || (leaving != 0 && leaving < fault.time)) {
    return death.signal == fault.signal;
  }
  if (death.signal && model::IsFaultSignal(*death.signal)) return true;
  if (!death.signal && !ExitCodeOf(process)) return true;  // The status is unknown.
  return !fault.handler_returned && (process.abort || ExitCodeOf(process).value_or(0) != 0);
}

// So MPI ends a rank whose launcher has gone.
bool WasEndedByMpisThread(const Process& process) {
  if (process.fault || process.dump.stacks.empty()) return false;
  const model::Stack& stack = process.dump.stacks.front();
  const model::Thread* thread = FindThread(process, stack.tid);
  return stack.tid != process.own_pid && (thread == nullptr || thread->helper) &&
         stack.cut_short.empty() && !IsOfApplication(process, stack) &&
         std::ranges::count_if(stack.frames, [&](const model::Frame& frame) {
           return frame.module >= 0 &&
                  !process.modules[frame.module].path.ends_with("/libuctrace.so") &&
                  model::OwnerOfModule(process.modules[frame.module].path) == model::Owner::kMpi;
         }) > 0;
}

// As if no signal had come from outside.
End OwnEnd(const Process& process) {
  if (const Failure* failure = FailureThatEndedScript(process)) {
    return {EndKind::kError, failure->time, failure};
  }
  if (!process.dump.death) {
    if (HasOwnFault(process) && IsInHandler(process) &&
        (process.abort || IsStuckInHandler(process))) {
      return {EndKind::kCrash, process.fault->time};
    }
    return process.abort ? End{EndKind::kAbort, process.abort->time} : End{};
  }
  const model::Death& death = *process.dump.death;
  if (const Failure* failure = FatalFailure(process)) {
    return {EndKind::kError, failure->time, failure};
  }
  const bool faulted = DiedOfNotedFault(process);
  if (process.abort && !(faulted && process.fault->time < process.abort->time)) {
    return {EndKind::kAbort, process.abort->time};
  }
  const bool sent = process.fault && process.fault->signal == death.signal &&
                    WasSentByAnother(process, *process.fault);
  const bool owes_finalize =
      process.mpi_phase == MpiPhase::kStarting || process.mpi_phase == MpiPhase::kRunning;
  if (process.exit_time != 0 && !faulted && WasEndedByMpisThread(process)) {
    return {EndKind::kKilled, process.exit_time};
  }
  // Threads that fault while exit() takes the process apart are not why it ended.
  if (process.exit_time != 0 && process.mpi_phase == MpiPhase::kRunning &&
      !(faulted && process.fault->time < process.exit_time)) {
    return {EndKind::kExit, process.exit_time};
  }
  if (faulted) return {EndKind::kCrash, process.fault->time};
  if (death.signal && model::IsFaultSignal(*death.signal) && !sent)
    return {EndKind::kCrash, death.time};
  const TimeNs exited = process.exit_time != 0 ? process.exit_time : death.time;
  // Both MPIs end a process that calls them too early or too late, without an error handler.
  if (EndedBeforeInit(process) && process.exit_time != 0) {
    return {MpiFunctionIn(process, FramesOfEnd(process)).empty() ? EndKind::kExit : EndKind::kError,
            exited};
  }
  if (process.mpi_phase == MpiPhase::kFinalized && ExitCodeOf(process).value_or(0) != 0) {
    const model::Event* call = CallAtExit(process);
    if (call != nullptr && call->layer == Layer::kMpi) return {EndKind::kError, call->time};
  }
  if (!owes_finalize && !model::OwesFinalize(process.mpi_phase) && ExitCodeOf(process)) {
    return {EndKind::kFinished, exited};
  }
  if (death.signal || !ExitCodeOf(process))
    return {EndKind::kKilled, death.time, nullptr, death.signal.value_or(0)};
  const bool init_failed = process.mpi_phase == MpiPhase::kStarting && ExitCodeOf(process) != 0;
  return {init_failed ? EndKind::kError : EndKind::kExit, exited};
}

std::optional<model::Termination> SignalFromOutside(const Process& process) {
  std::optional<model::Termination> signal = process.termination;
  const std::optional<model::Fault>& noted = process.fault;
  if (noted && !HasOwnFault(process) && (!signal || noted->time < signal->time) &&
      (IsInHandler(process) || process.dump.death->signal == noted->signal)) {
    signal = {noted->time, noted->signal, noted->sender_pid};
  }
  return signal;
}

End Classify(const Process& process) {
  const End own = OwnEnd(process);
  if (!process.dump.death || process.dump.death->out_of_memory) return own;
  const std::optional<model::Termination> signal = SignalFromOutside(process);
  if (!signal || (own.time != 0 && own.time < signal->time) ||
      (own.time - signal->time > kLongestGrace && !IsInHandler(process))) {
    return own;
  }
  // Programs take SIGHUP as a command, and may end their own threads with a signal.
  const bool routine = signal->signal == SIGHUP || signal->sender_pid == process.own_pid;
  if (routine && own.kind != EndKind::kKilled && !IsInHandler(process)) return own;
  return {EndKind::kKilled, signal->time, nullptr, signal->signal};
}

// UCX told it that a peer had gone, so its own end is likely a consequence.
bool LostAPeer(const Process& process, TimeNs ended) {
  constexpr std::array kSigns = {"CONNECTION_RESET", "ENDPOINT_TIMEOUT",   "NOT_CONNECTED",
                                 "Connection reset", "Connection refused", "Endpoint timeout",
                                 "No such process",  "Broken pipe"};
  return std::ranges::any_of(process.failures, [&](const Failure& failure) {
    return !model::IsOtherLayer(failure.layer) && ended - failure.time < kSecond &&
           std::ranges::any_of(kSigns, [&](const char* sign) {
             return (failure.name + failure.text).find(sign) != std::string::npos;
           });
  });
}

std::optional<ProcessIndex> FrontOf(const std::vector<ProcessIndex>& processes) {
  return processes.empty() ? std::nullopt : std::optional(processes.front());
}

class Race {
 public:
  Race(const model::Job& job, const std::vector<End>& ends, const Clocks& clocks)
      : job_(job), ends_(ends), clocks_(clocks) {}

  // Those of the members that `fits` which may have been the earliest: at most one on each host.
  // The likeliest cause of the others comes first.
  template <typename Fits>
  std::vector<ProcessIndex> Leaders(const Roster& roster, const Fits& fits) const {
    std::map<HostIndex, ProcessIndex> firsts;
    for (const ProcessIndex index : roster.members()) {
      if (!fits(index)) continue;
      ProcessIndex& first = firsts.try_emplace(clocks_.HostOf(index), index).first->second;
      if (IsBefore(index, first)) first = index;
    }
    TimeNs latest = INT64_MAX;
    for (const auto& [host, index] : firsts) latest = std::min(latest, Onset(index) + Error(index));
    std::vector<ProcessIndex> leaders;
    for (const auto& [host, index] : firsts) {
      if (Onset(index) - Error(index) - Unnoticed(index) <= latest) leaders.push_back(index);
    }
    std::ranges::sort(leaders, {}, [&](ProcessIndex index) {
      return std::tuple(IsSecondary(index), !RanOutOfMemory(index), ends_[index].kind, Onset(index),
                        index);
    });
    return leaders;
  }

  template <typename Fits>
  std::optional<ProcessIndex> First(const Roster& roster, const Fits& fits) const {
    return FrontOf(Leaders(roster, fits));
  }

  bool IsSecondary(ProcessIndex index) const {
    return ends_[index].time != 0 && Onset(index) != ends_[index].time;
  }

  // Whether the clocks leave it open that `rival` ended before `first`, and of its own accord.
  bool Rivals(ProcessIndex rival, ProcessIndex first) const {
    if (ShareAHost(rival, first) || (IsSecondary(rival) && !IsSecondary(first))) return false;
    if (RanOutOfMemory(first) && !RanOutOfMemory(rival)) return false;
    const bool alike = ends_[rival].kind == ends_[first].kind;
    return Onset(rival) - Error(rival) - (alike ? Unnoticed(rival) : 0) <=
           Onset(first) + Error(first);
  }

  // A kill is the launcher's clean-up, unless it is known to have come first.
  bool KillCameFirst(ProcessIndex killed, ProcessIndex other) const {
    if (ends_[killed].time == 0) return IsSecondary(other);
    if (ends_[other].time == 0) return RanOutOfMemory(killed);
    const model::DurationNs error = clocks_.ErrorBetween(killed, other, ends_[killed].time);
    if (RanOutOfMemory(killed)) return ends_[killed].time - error < Onset(other) + kNoticeDelay;
    if (ShareAHost(killed, other)) return IsBefore(killed, other);
    // The loss of a peer needs a cause, and so has the benefit of the doubt against it.
    return ends_[killed].time + (IsSecondary(other) ? -error : error) < Onset(other);
  }

 private:
  bool ShareAHost(ProcessIndex a, ProcessIndex b) const {
    return clocks_.HostOf(a) == clocks_.HostOf(b);
  }

  bool RanOutOfMemory(ProcessIndex index) const {
    const auto& death = job_.processes[index].dump.death;
    return death && death->out_of_memory;
  }

  model::DurationNs Error(ProcessIndex index) const {
    return clocks_.Error(index, ends_[index].time);
  }

  // How much earlier it may have ended, if only its daemon has timed that.
  model::DurationNs Unnoticed(ProcessIndex index) const {
    const auto& death = job_.processes[index].dump.death;
    return death && clocks_.JobTime(index, death->time) == ends_[index].time ? kNoticeDelay : 0;
  }

  TimeNs Onset(ProcessIndex index) const {
    const End& end = ends_[index];
    if (end.time == 0) return INT64_MAX / 2;
    const TimeNs local = clocks_.LocalTime(index, end.time);
    const bool secondary = end.kind != EndKind::kKilled && LostAPeer(job_.processes[index], local);
    return end.time + (secondary ? kNoticeDelay : 0);
  }

  // Its place among the hang-ups, if its death is all that is known of its end.
  uint64_t Order(ProcessIndex index) const {
    const auto& death = job_.processes[index].dump.death;
    return death && clocks_.JobTime(index, death->time) == Onset(index) ? death->order : 0;
  }

  // Of two processes on one host.
  bool IsBefore(ProcessIndex a, ProcessIndex b) const {
    if (Order(a) != 0 && Order(b) != 0) return Order(a) < Order(b);
    return Onset(a) < Onset(b);
  }

  const model::Job& job_;
  const std::vector<End>& ends_;
  const Clocks& clocks_;
};

// All ranks left in one instant and with one code, some from inside a call: a handler of a signal
// did that, or MPI did when its launcher died.
bool AllWereMadeToExit(const model::Job& job, const Roster& roster, const std::vector<End>& ends,
                       const Clocks& clocks) {
  if (roster.members().size() < 2) return false;
  const ProcessIndex sample = roster.members().front();
  bool from_inside = false;
  for (const ProcessIndex index : roster.members()) {
    const Process& process = job.processes[index];
    if (ends[index].kind != EndKind::kExit ||
        process.dump.death->exit_code != job.processes[sample].dump.death->exit_code ||
        process.dump.death->signal ||
        std::abs(ends[index].time - ends[sample].time) >
            kNoticeDelay + clocks.ErrorBetween(index, sample, ends[sample].time)) {
      return false;
    }
    from_inside |= CallAtExit(process) != nullptr;
  }
  return from_inside;
}

// A host that fails, or cannot be reached, leaves at most the dumps of an earlier stall or error.
std::vector<ProcessIndex> OutOfSight(const model::Job& job, const Roster& roster, const Ends& ends,
                                     const Clocks& clocks) {
  std::vector<ProcessIndex> unseen;
  for (const ProcessIndex index : roster.members()) {
    if (ends.of[index].kind == EndKind::kAlive &&
        clocks.HostOf(index) != clocks.HostOf(*ends.first) &&
        clocks.JobTime(index, job.processes[index].dump.time) +
                clocks.ErrorBetween(index, *ends.first, ends.moment) <
            ends.moment) {
      unseen.push_back(index);
    }
  }
  return unseen;
}

}  // namespace

bool IsStuckInHandler(const Process& process) {
  if (!IsInHandler(process) || LeavingTime(process) > process.fault->time) return false;
  const std::optional<model::Death>& death = process.dump.death;
  if (death && death->signal == process.fault->signal) return false;
  return (death ? death->time : process.dump.time) - process.fault->time > kSecond;
}

bool EndedBeforeInit(const Process& process) {
  return process.mpi_phase == MpiPhase::kNotStarted && !process.Fact(fact::kEndedEarly).empty();
}

const model::Thread* FindThread(const Process& process, int32_t tid) {
  const auto found = std::ranges::find(process.threads, tid, &model::Thread::tid);
  return found == process.threads.end() ? nullptr : &*found;
}

std::optional<int32_t> ExitCodeOf(const Process& process) {
  if (process.dump.death && process.dump.death->exit_code) return process.dump.death->exit_code;
  if (process.exit_time != 0) return process.noted_exit_code;
  return std::nullopt;
}

const model::Event* CallAtExit(const Process& process) {
  const model::Event* call = nullptr;
  for (const model::Thread& thread : process.threads) {
    if (thread.helper || thread.ended) continue;
    if (!thread.inside || !thread.call) return nullptr;
    call = &*thread.call;
  }
  return call;
}

Ends FindEnds(const model::Job& job, const Roster& roster, const Clocks& clocks) {
  Ends ends{std::vector<End>(job.processes.size())};
  for (const ProcessIndex index : roster.members()) {
    End& end = ends.of[index] = Classify(job.processes[index]);
    end.time = clocks.JobTime(index, end.time);
  }
  // As for --version: nobody was left waiting.
  if (std::ranges::all_of(roster.members(), [&](ProcessIndex i) {
        return EndedBeforeInit(job.processes[i]) && ends.of[i].kind == EndKind::kExit &&
               ExitCodeOf(job.processes[i]) == 0;
      })) {
    for (const ProcessIndex index : roster.members()) ends.of[index].kind = EndKind::kFinished;
  }
  if (AllWereMadeToExit(job, roster, ends.of, clocks)) {
    for (const ProcessIndex index : roster.members()) ends.of[index].kind = EndKind::kKilled;
  }
  const Race race(job, ends.of, clocks);
  const std::vector<ProcessIndex> kills =
      race.Leaders(roster, [&](ProcessIndex i) { return ends.of[i].kind == EndKind::kKilled; });
  const std::vector<ProcessIndex> failures = race.Leaders(roster, [&](ProcessIndex i) {
    return ends.of[i].kind > EndKind::kFinished && ends.of[i].kind < EndKind::kKilled;
  });
  const std::optional<ProcessIndex> killed = FrontOf(kills);
  ends.first = FrontOf(failures);
  if (killed && (!ends.first || race.KillCameFirst(*killed, *ends.first))) ends.first = killed;
  if (!ends.first) return ends;
  // A kill that no daemon saw may have come before those that one did see.
  const auto unseen = race.First(roster, [&](ProcessIndex i) {
    return ends.of[i].kind == EndKind::kKilled && ends.of[i].time == 0;
  });
  if (unseen && killed && ends.first == killed &&
      !job.processes[*killed].dump.death->out_of_memory) {
    ends.first = unseen;
    return ends;
  }
  ends.moment = ends.of[*ends.first].time;

  // A launcher also cleans up after a rank that finishes with an exit code.
  const auto displeased = race.First(roster, [&](ProcessIndex i) {
    return ends.of[i].kind == EndKind::kFinished && ExitCodeOf(job.processes[i]) != 0;
  });
  if (ends.first == killed && displeased && !race.KillCameFirst(*killed, *displeased) &&
      ends.moment - ends.of[*displeased].time < kReactionTime) {
    ends.first.reset();
    ends.moment = ends.of[*displeased].time;
    return ends;
  }
  if (ends.moment == 0) return ends;
  for (const std::vector<ProcessIndex>* leaders : {&kills, &failures}) {
    for (const ProcessIndex index : *leaders) {
      if (race.Rivals(index, *ends.first)) ends.rivals.push_back(index);
    }
  }
  std::ranges::sort(ends.rivals);
  ends.out_of_sight = OutOfSight(job, roster, ends, clocks);
  ends.follows_an_unseen_end =
      race.IsSecondary(*ends.first) && (roster.missing() > 0 || !ends.out_of_sight.empty());
  return ends;
}

}  // namespace uctrace::analysis
