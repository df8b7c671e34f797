// A Node's samples of living processes, and the stalls that they show.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "daemon/host/log.h"
#include "daemon/watch/node.h"
#include "os/process_usage.h"
#include "recorder/scheduling.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using model::DumpReason;

constexpr auto kIdleInterval = 1s;
// Of each round of samples, so that one user's segments cannot keep it from the others'.
constexpr auto kSampleTimePerUser = 100ms;
constexpr int kSampleRestFactor = 4;

// A look at /proc costs as much as the rest of a sample, so it is rare while the node's memory is
// steady.
constexpr model::DurationNs kSteadyUsageInterval = 30'000'000'000;
constexpr model::DurationNs kShortestUsageInterval = 400'000'000;
constexpr uint64_t kChangeOfMemory = 32 << 20;

}  // namespace

void Node::Sample(Watched& process) {
  const os::Clock::time_point now = os::Clock::now();
  const std::chrono::nanoseconds elapsed = now - std::exchange(process.sampled, now);
  if (!process.claimed) process.claimed = process.segment->TryClaim();
  if (const std::optional<Activity> activity = process.probe.Sample()) {
    process.progress.Add(*activity, RealTime(), elapsed.count());
  }
  // It costs another read, so it is looked for only now and then.
  if (const int64_t seconds = process.progress.still() / 1'000'000'000;
      seconds % 4 == 2 || seconds == 0) {
    process.is_in_fault = seconds > 0 && process.probe.IsInFault();
  }
  if (!process.progress.has_stacks() && process.progress.stood_until() == 0) {
    process.held_dump = {};  // The wait has ended.
  }
  if (process.probe.shows_gpu() && !process.death.dying() &&
      !std::exchange(process.uses_gpu, true)) {
    gpus_.Listen(*process.segment);
  }
  process.tickets.memory->Resize(process.segment->Bytes());
}

void Node::SampleUsage(Watched& process, bool memory_has_changed) {
  const model::TimeNs now = RealTime();
  const std::vector<model::Usage>& samples = process.usage.samples();
  const model::DurationNs interval =
      memory_has_changed ? kShortestUsageInterval : kSteadyUsageInterval;
  if (process.segment->pid == 0 || (!samples.empty() && now - samples.back().time < interval))
    return;
  if (const std::optional<os::ProcessUsage> usage = os::UsageOf(process.segment->pid)) {
    process.usage.Add({now, usage->resident, usage->cpu_ns});
  }
}

// Only after progress, and so rarely that the newest sample covers just most of the run.
void Node::SampleScheduling(Watched& process) {
  if (process.segment->pid == 0 || process.usage.samples().empty() ||
      process.progress.last_progress() <= process.scheduling_due) {
    return;
  }
  const model::TimeNs now = RealTime();
  process.scheduling_due = now + (now - process.usage.samples().front().time) / 4;
  if (const auto row = recorder::ReadScheduling(process.segment->pid)) process.scheduling = row;
}

// Returns the time until the next round.
os::Clock::duration Node::SampleAll() {
  const os::Clock::time_point begun = os::Clock::now();
  const uint64_t memory = processes_.empty() ? 0 : os::MemoryInUse();
  const bool memory_has_changed =
      std::max(memory, memory_in_use_) - std::min(memory, memory_in_use_) >= kChangeOfMemory;
  if (memory_has_changed) memory_in_use_ = memory;
  std::chrono::nanoseconds interval = kIdleInterval;
  std::map<uint32_t, os::Clock::duration> spent;
  for (const auto& [id, process] : processes_) {
    if (process->death.dying()) continue;
    const std::chrono::nanoseconds own(SampleInterval(process->progress.timeout()));
    interval = std::min(interval, own);
    os::Clock::duration& spent_on_owner = spent[process->segment->owner.uid];
    // One job with a short timeout must not make all others as costly to watch.
    if (begun - process->sampled < own / 2 || spent_on_owner > kSampleTimePerUser) continue;
    Sample(*process);
    SampleUsage(*process, memory_has_changed);
    SampleScheduling(*process);
    process->death.Poll();
    spent_on_owner += os::Clock::now() - process->sampled;
  }
  const os::Clock::duration rest = (os::Clock::now() - begun) * kSampleRestFactor;
  return std::clamp<os::Clock::duration>(rest, interval, kIdleInterval);
}

void Node::HoldDump(const SharedWatched& process) {
  SampleUsage(*process, /*memory_has_changed=*/true);
  DumpOrder order = OrderFor(*process, DumpReason::kStall);
  order.task.to_memory = true;
  process->stall_dump_due = true;
  order.done = [this, process](const Reply& reply) {
    const Lock lock(mutex_);
    process->stall_dump_due = false;
    if (!reply.held.empty()) process->held_dump = reply.held;
  };
  queue_.Submit(std::move(order));
}

void Node::DumpStall(const std::vector<SharedWatched>& job) {
  LogInfo(fmt::format("job {} of uid {} has stalled", job.front()->job_key,
                      job.front()->segment->owner.uid));
  const auto reports = std::make_shared<model::Reports>();
  for (const SharedWatched& process : job) {
    process->stall_dump_due = true;
    process->job->stalled |= !process->run_id.empty();
    DumpOrder order = OrderFor(*process, DumpReason::kStall);
    order.done = [this, process, reports, count = job.size()](const Reply& reply) {
      const Lock lock(mutex_);
      process->stall_dump_due = false;
      if (reply.outcome == Reply::Outcome::kWritten) process->held_dump = {};
      reports->push_back(reply.report);
      reports->back().told = process->job->told;
      reports->back().verdict = process->job->verdict;
      if (reports->size() < count) return;
      runs_.NoteStall(*reports);
      stalled_.notify_all();
    };
    Submit(std::move(order));
  }
}

void Node::CaptureStalls() {
  std::map<std::pair<uint32_t, std::string_view>, std::vector<SharedWatched>> jobs;
  for (const auto& [id, process] : processes_) {
    if (process->death.dying()) continue;
    jobs[{process->segment->owner.uid, process->job_key}].push_back(process);
  }
  for (const auto& [key, members] : jobs) {
    std::vector<Progress*> progress;
    progress.reserve(members.size());
    for (const SharedWatched& process : members) progress.push_back(&process->progress);
    const bool overdue = std::ranges::any_of(
        progress, [](const Progress* one) { return one->IsOverdue() && one->waiting(); });
    for (const SharedWatched& process : members) process->job_is_overdue = overdue;
    // Stalls may follow each other faster than they are dumped. One that lasts is caught later.
    if (std::ranges::any_of(members, &Watched::stall_dump_due)) continue;
    if (BeginsStall(progress)) {
      DumpStall(members);
    } else if (!shutdown_) {
      for (const size_t index : NeedStacks(progress)) HoldDump(members[index]);
    }
  }
}

}  // namespace uctrace::daemon
