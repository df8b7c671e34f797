#include "daemon/node.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "daemon/log.h"
#include "model/facts.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using model::DumpReason;

constexpr auto kDyingInterval = 2ms;
constexpr auto kUnoccupiedInterval = 50ms;  // How soon a private daemon sees that it can leave.
constexpr auto kIdleInterval = 1s;
constexpr auto kFirstCallerGrace = 30s;
// A scheduler signals the ranks together with the daemon, so their deaths are about to follow.
constexpr auto kShutdownGrace = 1s;

}  // namespace

os::ScopedFd Node::Register(const SharedSegment& segment, os::ProcessHandle handle) {
  const Result<model::Process> read = ReadOutline(segment->fd.get());
  const model::Process outline = read ? *read : model::Process{};
  const Lock lock(mutex_);
  if (processes_.contains(segment->identity)) return {};  // Its program had closed the socket.
  const auto process = std::make_shared<Watched>(
      Watched{.segment = segment,
              .death = {segment, std::move(handle), OomCounterOf(segment->pid)},
              .probe = ActivityProbe(segment->fd.get()),
              .progress = Progress(recorder::SettingsOf(outline, config_.defaults).stall_timeout),
              .job_key = std::string(outline.Fact(fact::kJobKey)),
              .run_id = std::string(recorder::VariableOf(outline, recorder::kRunIdVariable))});
  processes_[segment->identity] = process;
  ever_used_ = true;
  Sample(*process);
  next_sample_ = std::min(
      next_sample_,
      process->sampled + std::chrono::nanoseconds(SampleInterval(process->progress.timeout())));
  LogInfo(fmt::format("watching pid {} of uid {}: {}", segment->pid, segment->owner.uid,
                      outline.Fact(fact::kProgram)));
  return os::ScopedFd(fcntl(process->death.pidfd(), F_DUPFD_CLOEXEC, 0));
}

std::shared_ptr<OomCounter> Node::OomCounterOf(int32_t pid) {
  const auto file =
      FindOomCounter(os::TryReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or(""));
  if (!file) return nullptr;
  std::erase_if(oom_counters_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<OomCounter> counter = oom_counters_[*file].lock();
  if (!counter) oom_counters_[*file] = counter = std::make_shared<OomCounter>(*file);
  return counter;
}

void Node::NoteError(Id id) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found == processes_.end() || found->second->settled) return;
  const SharedWatched process = found->second;
  // The errors that follow while a dump is on its way are in the tables of that one or the next.
  if (std::exchange(process->error_dump_due, true)) return;
  Sample(*process);
  DumpOrder order = OrderFor(*process, DumpReason::kError);
  order.done = [this, process](const proto::Report& /*report*/) {
    const Lock done_lock(mutex_);
    process->error_dump_due = false;
  };
  queue_.Submit(std::move(order));
}

void Node::NoteHangUp(Id id, model::TimeNs time) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found != processes_.end()) found->second->death.NoteHangUp(time);
}

void Node::NoteEnded(Id id) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found != processes_.end()) found->second->death.Check();
}

void Node::Sample(Watched& process) {
  const os::Clock::time_point now = os::Clock::now();
  const std::chrono::nanoseconds elapsed = now - std::exchange(process.sampled, now);
  if (!process.claimed) process.claimed = process.segment->TryClaim();
  if (const std::optional<Activity> activity = process.probe.Sample()) {
    process.progress.Add(*activity, RealTime(), elapsed.count());
  }
}

DumpOrder Node::OrderFor(const Watched& process, DumpReason reason) const {
  return {.segment = process.segment,
          .job_key = process.job_key,
          .reason = reason,
          .last_progress = process.progress.last_progress()};
}

void Node::SettleIfDead(const SharedWatched& process) {
  if (process->settled) return;
  const std::optional<model::Death> death = process->death.TrySettle();
  if (!death) return;
  process->settled = true;
  Sample(*process);
  DumpOrder order = OrderFor(*process, DumpReason::kEnded);
  order.death = death;
  order.last_progress = std::min(order.last_progress, death->time);
  order.done = [this, process](const proto::Report& report) {
    const Lock lock(mutex_);
    process->last_report = report;
    // The run must hear of it even if the segment has become unreadable.
    process->last_report->mutable_process()->set_run_id(process->run_id);
    runs_.NoteEnded(*process->last_report);
    processes_.erase(process->segment->identity);
    dumped_.notify_all();
  };
  queue_.Submit(std::move(order));
}

void Node::CaptureStalls() {
  std::map<std::pair<uint32_t, std::string_view>, std::vector<SharedWatched>> jobs;
  for (const auto& [id, process] : processes_) {
    if (process->death.dying()) continue;
    jobs[{process->segment->owner.uid, process->job_key}].push_back(process);
  }
  for (const auto& [key, members] : jobs) {
    // Stalls may follow each other faster than they are dumped. One that lasts is caught later.
    if (std::ranges::any_of(members, &Watched::stall_dump_due)) continue;
    std::vector<Progress*> progress;
    progress.reserve(members.size());
    for (const SharedWatched& process : members) progress.push_back(&process->progress);
    if (!BeginsStall(progress)) continue;
    LogInfo(fmt::format("job {} of uid {} has stalled", key.second, key.first));
    const auto reports = std::make_shared<std::vector<proto::Report>>();
    for (const SharedWatched& process : members) {
      process->stall_dump_due = true;
      DumpOrder order = OrderFor(*process, DumpReason::kStall);
      order.done = [this, process, reports, count = members.size()](const proto::Report& report) {
        const Lock lock(mutex_);
        process->stall_dump_due = false;
        reports->push_back(report);
        if (reports->size() < count) return;
        runs_.NoteStall(*reports);
        stalled_.notify_all();
      };
      queue_.Submit(std::move(order));
    }
  }
}

os::Clock::duration Node::Tick() {
  const Lock lock(mutex_);
  const os::Clock::time_point now = os::Clock::now();
  if (now >= next_sample_) {
    std::chrono::nanoseconds interval = kIdleInterval;
    for (const auto& [id, process] : processes_) {
      if (process->death.dying()) continue;
      const std::chrono::nanoseconds own(SampleInterval(process->progress.timeout()));
      interval = std::min(interval, own);
      // One job with a short timeout must not make all others as costly to watch.
      if (now - process->sampled < own / 2) continue;
      Sample(*process);
      process->death.Poll();
    }
    CaptureStalls();
    next_sample_ = now + interval;
  }
  runs_.Prune();
  os::Clock::duration wait = next_sample_ - now;
  bool occupied = false;
  for (const auto& [id, process] : processes_) {
    SettleIfDead(process);
    occupied |= !process->settled;
    if (process->death.dying() && !process->settled) wait = kDyingInterval;
  }
  if (shutdown_ || (config_.is_private && !occupied))
    return std::min<os::Clock::duration>(wait, kUnoccupiedInterval);
  return wait;
}

void Node::BeginShutdown() {
  const Lock lock(mutex_);
  if (shutdown_) return;
  shutdown_ = os::Clock::now();
  for (const auto& [id, process] : processes_) {
    if (process->death.dying()) continue;
    Sample(*process);
    queue_.Submit(OrderFor(*process, DumpReason::kShutdown));
  }
}

bool Node::TryLeave() {
  const Lock lock(mutex_);
  const os::Clock::time_point now = os::Clock::now();
  const bool unneeded = processes_.empty() && runs_.empty();
  const auto dying = [](const auto& entry) { return entry.second->death.dying(); };
  if (shutdown_) {
    leaving_ =
        unneeded || (now > *shutdown_ + kShutdownGrace && std::ranges::none_of(processes_, dying));
  } else {
    leaving_ = config_.is_private && unneeded && (ever_used_ || now > started_ + kFirstCallerGrace);
  }
  return leaving_ = leaving_ && queue_.Empty();
}

}  // namespace uctrace::daemon
