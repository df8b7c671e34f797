#include "analysis/state/activity.h"

#include <algorithm>
#include <span>

#include "analysis/state/frames.h"
#include "model/facts.h"

namespace uctrace::analysis {
namespace {

using model::DurationNs;
using model::Process;
using model::Thread;
using model::TimeNs;

constexpr DurationNs kDefaultTimeout = 300 * kSecond;

constexpr int kTimesLongestWait = 3;

// The share of a polling loop's time in the program's own code, in percent. The loop itself takes
// some, and more in an interpreter.
struct WorkBounds {
  uint32_t waits_below;
  uint32_t works_from;
};
constexpr WorkBounds kCompiled = {20, 35};
constexpr WorkBounds kInterpreted = {60, 80};

// Without samples: a loop that takes longer than this between two polls is not only polling.
constexpr DurationNs kShortGap = 100'000;

// By the process's own clock.
struct ThreadState {
  Stance stance;
  TimeNs since;
};

DurationNs TimeoutOf(const Process& process) {
  return process.dump.stall_timeout > 0 ? process.dump.stall_timeout : kDefaultTimeout;
}

TimeNs LastSignOfLife(const Process& process) {
  TimeNs last = std::max(process.start_time, process.termination ? process.termination->time : 0);
  for (const Thread& thread : process.threads) {
    last =
        std::max({last, thread.left_time, thread.poll_time, thread.call ? thread.call->time : 0});
  }
  return last;
}

class Observer {
 public:
  Observer(const model::Job& job, ProcessIndex index)
      : job_(job), index_(index), process_(job.processes[index]), seen_(SeenUntil()) {}

  // Times are by the process's own clock.
  Activity Observe() const {
    Activity activity{.since = process_.start_time, .until = seen_};
    std::vector<Stance> stances;
    TimeNs newest = 0;
    for (const Thread& thread : process_.threads) {
      if (thread.helper || OnlyAnsweredSignal(thread)) continue;
      const ThreadState state = StateOf(thread);
      activity.since = std::max(activity.since, state.since);
      if (thread.ended) continue;
      stances.push_back(state.stance);
      if (state.stance == Stance::kWaiting || state.stance == Stance::kUnclearPolling) {
        activity.waiting.push_back(&thread);
      }
      if (state.since >= newest) activity.newest = &thread;
      newest = std::max(newest, state.since);
    }
    activity.stance = Combine(stances);
    const Process* look = StacksSince(job_, index_, process_.dump.last_progress);
    activity.stopped = process_.dump.stopped || (look != nullptr && look->dump.stopped);
    if (activity.stance == Stance::kWaiting && MayOthersCallMpi(activity)) {
      activity.other_threads = OtherThreadsOf(activity, stances.size() > activity.waiting.size());
    }
    return activity;
  }

 private:
  TimeNs SeenUntil() const {
    const auto& death = process_.dump.death;
    if (!death) return process_.dump.time;
    if (death->time != 0) return death->time;
    const Process* earlier = StacksSince(job_, index_, 0);
    return std::max(LastSignOfLife(process_), earlier != nullptr ? earlier->dump.time : 0);
  }

  // A signal's handler may run on any thread, which its MPI_Abort then makes look like a new one.
  bool OnlyAnsweredSignal(const Thread& thread) const {
    return !thread.call && !thread.busy && process_.termination &&
           thread.left_time >= process_.termination->time;
  }

  ThreadState StateOf(const Thread& thread) const {
    if (thread.ended) return {Stance::kOutside, thread.left_time};
    // Any other call ends a run of polls first, so a busy thread with one is entering a poll.
    if (!thread.polls.empty() || thread.retried) return PollingState(thread);
    if (thread.busy) return {Stance::kRunning, seen_};
    if (!thread.inside || !thread.call) return {Stance::kOutside, thread.left_time};
    const model::Op& op = process_.op(thread.call->op);
    if (op.layer != Layer::kMpi) return {Stance::kUnknown, thread.call->time};
    if (op.Has(kTraitPoll)) return {Stance::kRunning, thread.call->time};
    return {Stance::kWaiting, thread.call->time};
  }

  ThreadState PollingState(const Thread& thread) const {
    const std::span<const model::Event> run =
        thread.retried ? std::span(&*thread.retried, 1) : std::span(thread.polls);
    TimeNs began = seen_;
    double polls = 0;
    double inside = 0;
    for (const model::Event& poll : run) {
      if (poll.layer != Layer::kMpi) return {Stance::kUnknown, poll.time};
      began = std::min(began, poll.time);
      polls += static_cast<double>(poll.extra);
      inside += static_cast<double>(poll.duration);
    }
    const TimeNs last = std::max(thread.poll_time, thread.retried ? thread.left_time : 0);
    const auto length = static_cast<double>(std::max<DurationNs>(last - began, 0));
    const auto silence = static_cast<double>(std::min(seen_, process_.dump.time) - last);
    const double period = length / std::max(polls - 1, 1.0);
    const bool amid_poll = thread.inside || thread.busy;
    if (!amid_poll && silence > std::max(3 * period, std::min<double>(kSecond, length / 4))) {
      return {Stance::kOutside, std::max(last, began)};
    }

    const Process* source = AnyStacksSince(job_, index_, began);
    const model::Stack* stack = source != nullptr ? FindStack(*source, thread.tid) : nullptr;
    if (stack != nullptr && stack->work_percent) {
      const model::Frame& site = process_.sites[run.front().site].frame;
      const WorkBounds bounds = site.pc == 0 && !site.locations.empty() ? kInterpreted : kCompiled;
      if (*stack->work_percent < bounds.waits_below) return {Stance::kWaiting, began};
      return {*stack->work_percent < bounds.works_from ? Stance::kUnclearPolling : Stance::kOutside,
              began};
    }
    if (inside > length * 2 / 3 || (stack != nullptr && IsAsleep(*stack)))
      return {Stance::kWaiting, began};
    const bool works = stack != nullptr && !IsInsideMpi(*source, *stack) &&
                       (length - inside) / std::max(polls - 1, 1.0) >= kShortGap;
    return {works ? Stance::kOutside : Stance::kUnclearPolling, began};
  }

  Stance Combine(const std::vector<Stance>& threads) const {
    const std::string_view layer = process_.Fact(fact::kMpiLayer);
    if ((!layer.empty() && layer != fact::kRecorded) || process_.losses[Drop::kThreads] > 0 ||
        process_.losses.malformed > 0) {
      return Stance::kUnknown;
    }
    if (process_.mpi_phase >= MpiPhase::kFinalizing) return Stance::kFinalized;
    if (process_.losses.unsettled > 0) return Stance::kRunning;
    for (const Stance stance :
         {Stance::kRunning, Stance::kUnknown, Stance::kUnclearPolling, Stance::kWaiting}) {
      if (std::ranges::find(threads, stance) != threads.end()) return stance;
    }
    return Stance::kOutside;
  }

  // Threads that take turns can do so between two polls.
  bool MayOthersCallMpi(const Activity& activity) const {
    return process_.thread_level == ThreadLevel::kMultiple ||
           (process_.thread_level == ThreadLevel::kSerialized &&
            !activity.waiting.front()->polls.empty());
  }

  OtherThreads OtherThreadsOf(const Activity& activity, bool some_are_recorded) const {
    if (process_.dump.has_timer) return OtherThreads::kUnseen;  // A timer may start one.
    const uint32_t threads = process_.application_threads;
    if (!some_are_recorded && threads != 0 && threads <= activity.waiting.size())
      return OtherThreads::kNone;
    const Process* source = StacksSince(job_, index_, activity.since);
    if (source == nullptr) return OtherThreads::kUnseen;
    const std::vector<const model::Stack*> stacks = StacksOutsideMpi(*source, activity.waiting);
    if (stacks.empty()) return some_are_recorded ? OtherThreads::kJoining : OtherThreads::kNone;
    const bool joining =
        std::ranges::all_of(stacks, [&](const auto* stack) { return IsJoining(*source, *stack); });
    return joining ? OtherThreads::kJoining : OtherThreads::kOutside;
  }

  const model::Job& job_;
  ProcessIndex index_;
  const Process& process_;
  TimeNs seen_;
};

// None if no rank waits, or one that does has no past to go by.
std::optional<DurationNs> TimeoutByOwnPast(const model::Job& job,
                                           const std::vector<Activity>& activities) {
  std::optional<DurationNs> timeout;
  for (ProcessIndex index = 0; index < activities.size(); ++index) {
    if (activities[index].stance != Stance::kWaiting) continue;
    if (job.processes[index].mpi_phase != MpiPhase::kRunning) continue;
    for (const Thread* thread : activities[index].waiting) {
      if (!thread->longest_wait) return std::nullopt;
      timeout =
          std::max(timeout.value_or(kShortestTimeout), kTimesLongestWait * *thread->longest_wait);
    }
  }
  return timeout;
}

}  // namespace

std::vector<const model::Stack*> StacksOutsideMpi(const Process& with_stacks,
                                                  const std::vector<const Thread*>& waiting) {
  std::vector<const model::Stack*> stacks;
  for (const model::Stack& stack : with_stacks.dump.stacks) {
    if (std::ranges::find(waiting, stack.tid, &Thread::tid) == waiting.end() &&
        IsOfApplication(with_stacks, stack)) {
      stacks.push_back(&stack);
    }
  }
  return stacks;
}

std::vector<Activity> FindActivities(const model::Job& job, const Roster& roster, const Ends& ends,
                                     const Clocks& clocks) {
  std::vector<Activity> activities(job.processes.size());
  for (const ProcessIndex index : roster.members()) {
    Activity& activity = activities[index] = Observer(job, index).Observe();
    activity.timeout = TimeoutOf(job.processes[index]);
    // Its daemon timed a stall by the host's clock, and a drift must not make it too short.
    const DurationNs duration = activity.Duration();
    activity.since = clocks.JobTime(index, activity.since);
    activity.until = activity.since + duration;
    if (ends.moment != 0) activity.until = std::min(activity.until, ends.moment);
    // Had it not brought about its own end, it might have gone on to release anyone.
    const auto& death = job.processes[index].dump.death;
    const bool ended_the_job =
        ends.first == index && (ends.of[index].kind != EndKind::kKilled || death->out_of_memory);
    activity.is_late = activity.since > activity.until;
    if (activity.is_late || ended_the_job) {
      if (ended_the_job || activity.stance != Stance::kWaiting) activity.stance = Stance::kRunning;
      activity.since = activity.until;
    }
  }
  if (const std::optional<DurationNs> own = TimeoutByOwnPast(job, activities)) {
    for (Activity& activity : activities) activity.timeout = std::min(activity.timeout, *own);
  }
  return activities;
}

}  // namespace uctrace::analysis
