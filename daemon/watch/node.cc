#include "daemon/watch/node.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "daemon/host/log.h"
#include "daemon/host/metrics.h"
#include "daemon/host/systemd.h"
#include "daemon/host/work_path.h"
#include "model/facts.h"
#include "recorder/segment_names.h"
#include "store/trace/growing.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using model::DumpReason;

constexpr auto kDyingInterval = 2ms;
constexpr auto kUnoccupiedInterval = 50ms;  // How soon a private daemon sees that it can leave.
constexpr auto kTracingInterval = 50ms;     // How soon a drainer that has died is replaced.
constexpr auto kFirstCallerGrace = 30s;
// A scheduler signals the ranks together with the daemon, so their deaths are about to follow.
constexpr auto kShutdownGrace = 1s;

std::optional<model::DurationNs> OwnStallTimeout(const model::Process& outline) {
  const Result<model::DurationNs> own =
      config::ParseStallTimeout(config::VariableOf(outline, config::kStallTimeoutVariable));
  return own ? std::optional(*own) : std::nullopt;
}

}  // namespace

Node::Node(const LiveConfig& config, Admission& admission)
    : config_(config),
      admission_(admission),
      journal_(config.Get()->is_private ? "" : config.Get()->BesideSocket(".deaths")),
      ager_(
          config, [this] { return NeedsOfAging(); }, [this] { RetryHeldNow(); }),
      queue_(config) {
  ContinueOrderOfDeaths(journal_.last_order());
  OpenHistory();
}

Result<Node::QuotaTickets> Node::Admit(const Arrival& arrival) {
  const uint32_t uid = arrival.segment->owner.uid;
  const uint64_t bytes = arrival.segment->Bytes();
  if (!arrival.kept_as.empty()) {
    return QuotaTickets{admission_.TakeAnyway(uid, Resource::kProcesses),
                        admission_.TakeAnyway(uid, Resource::kSegmentBytes, bytes)};
  }
  const Result<Admission::Ticket> process = admission_.Take(uid, Resource::kProcesses);
  if (!process) return process.error();
  const Result<Admission::Ticket> memory = admission_.Take(uid, Resource::kSegmentBytes, bytes);
  if (!memory) return memory.error();
  return QuotaTickets{*process, *memory};
}

Result<os::ScopedFd> Node::Watch(Arrival arrival) {
  const SharedSegment segment = arrival.segment;
  Lock lock(mutex_);
  if (const auto known = processes_.find(segment->identity); known != processes_.end()) {
    // Its program had closed the socket, or it was adopted.
    if (arrival.kept_as != known->second->kept_as) StopKeeping(arrival.kept_as);
    return os::ScopedFd();
  }
  lock.unlock();
  const Result<QuotaTickets> tickets = Admit(arrival);
  if (!tickets) return tickets.error();
  if (arrival.kept_as.empty() && arrival.connection >= 0) {
    arrival.kept_as = Keep(*segment, arrival.handle, arrival.connection);
  }
  const Result<model::Process> read = ReadOutline(segment->fd.get());
  const model::Process outline = read ? *read : model::Process{};
  const std::optional<model::DurationNs> own_timeout = OwnStallTimeout(outline);
  lock.lock();
  const auto process = std::make_shared<Watched>(
      Watched{.segment = segment,
              .death = {segment, std::move(arrival.handle), OomCounterOf(segment->pid)},
              .probe = ActivityProbe(segment->fd.get()),
              .progress = Progress(own_timeout.value_or(config()->settings.dumps.stall_timeout)),
              .pid = segment->pid != 0 ? segment->pid : outline.own_pid,
              .job_key = std::string(outline.Fact(fact::kJobKey)),
              .run_id = std::string(config::VariableOf(outline, config::kRunIdVariable)),
              .own_stall_timeout = own_timeout,
              .kept_as = std::move(arrival.kept_as),
              .tickets = *tickets});
  process->death.CatchUp(journal_.Find(segment->Key()));
  process->root = roots_.Of(segment->pid);
  if (!segment->WriterLives()) process->root.reset();  // Its pid may be another's by now.
  processes_[segment->identity] = process;
  process->job = Follow(*segment, outline, *process);
  if (store::TraceSizeOf(outline)) tracer_.Add(segment, process->job_key);
  ever_used_ = true;
  Sample(*process);
  SampleUsage(*process, /*memory_has_changed=*/true);
  next_sample_ = std::min(
      next_sample_,
      process->sampled + std::chrono::nanoseconds(SampleInterval(process->progress.timeout())));
  LogDetail(fmt::format("watching pid {} of uid {}: {}", process->pid, segment->owner.uid,
                        outline.Fact(fact::kProgram).substr(0, NAME_MAX)));
  return os::ScopedFd(fcntl(process->death.pidfd(), F_DUPFD_CLOEXEC, 0));
}

void Node::NoteNewSettings() {
  RetryHeldNow();
  OpenHistory();
  const Lock lock(mutex_);
  const model::DurationNs timeout = config()->settings.dumps.stall_timeout;
  for (const auto& [id, process] : processes_) {
    process->progress.set_timeout(process->own_stall_timeout.value_or(timeout));
  }
  ager_.AgeNodeSoon();
}

std::set<std::string> Node::SegmentNames() {
  const Lock lock(mutex_);
  std::set<std::string> names;
  for (const auto& [id, process] : processes_) {
    // An agent may give any name, but only those with its own uid are ever adopted.
    const Segment& segment = *process->segment;
    if (segment.name.starts_with(recorder::SegmentPrefixOf(segment.owner.uid))) {
      names.insert(segment.name);
    }
  }
  return names;
}

void Node::Submit(DumpOrder order) {
  const SharedSegment segment = order.segment;
  if (!order.task.death && order.task.reason != DumpReason::kShutdown) {
    const Status admitted = admission_.TakeDump(segment->owner.uid, os::Clock::now());
    if (!admitted) order.refusal = admitted.error();
  }
  order.task.excess = ager_.Excess({segment->owner.uid, order.job_key});
  if (order.task.excess > 0) ager_.AgeNodeSoon();  // The figure may be stale.
  order.done = [this, segment, job_key = order.job_key,
                done = std::move(order.done)](const Reply& reply) {
    if (reply.outcome == Reply::Outcome::kWritten) {
      RememberWorkPath(*config(), segment->owner.uid, reply.report.work_path);
      ager_.NoteUse(*segment, job_key, reply.report.work_path);
    }
    if (done) done(reply);
  };
  gpus_.Submit(std::move(order));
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
  if (found == processes_.end() || found->second->end) return;
  const SharedWatched process = found->second;
  // The errors that follow while a dump is on its way are in the tables of that one or the next.
  if (std::exchange(process->error_dump_due, true)) return;
  Sample(*process);
  DumpOrder order = OrderFor(*process, DumpReason::kError);
  order.done = [this, process](const Reply& /*reply*/) {
    const Lock done_lock(mutex_);
    process->error_dump_due = false;
  };
  Submit(std::move(order));
}

void Node::NoteDumpRequest(Id id) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found != processes_.end() && !found->second->end)
    found->second->requests.Ask(os::Clock::now());
}

void Node::ServeDumpRequest(const SharedWatched& process, os::Clock::time_point now) {
  process->requests.Begin(now);
  Sample(*process);
  DumpOrder order = OrderFor(*process, DumpReason::kApplication);
  order.done = [this, process](const Reply& /*reply*/) {
    const Lock lock(mutex_);
    process->requests.Finish();
  };
  Submit(std::move(order));
}

void Node::NoteGpu(Id id) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found != processes_.end() && !found->second->uses_gpu) Sample(*found->second);
}

void Node::NoteHangUp(Id id, model::TimeNs time) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found == processes_.end() || found->second->death.dying()) return;
  found->second->death.NoteHangUp(time);
  Journal(*found->second);
}

void Node::NoteEnded(Id id) {
  const Lock lock(mutex_);
  const auto found = processes_.find(id);
  if (found == processes_.end() || found->second->death.dying()) return;
  found->second->death.Check();
  Journal(*found->second);
}

DumpOrder Node::OrderFor(Watched& process, DumpReason reason) const {
  if (reason == DumpReason::kStall || reason == DumpReason::kRequested) {
    process.progress.NoteStacks();
  }
  return {.segment = process.segment,
          .job_key = process.job_key,
          .task = {.reason = reason,
                   .last_progress = process.progress.last_progress(),
                   .stood_until = process.progress.stood_until(),
                   .in_long_wait = process.job_is_overdue,
                   .usage = process.usage.samples(),
                   .scheduling = process.scheduling,
                   .trace_problem = tracer_.ProblemOf(*process.segment, process.job_key)},
          .root = process.root};
}

void Node::SetGauges() {
  std::set<std::pair<uint32_t, std::string_view>> stalled;
  uint64_t held = 0;
  for (const auto& [id, process] : processes_) {
    held += process->held ? 1 : 0;
    if (process->progress.captured() && !process->death.dying()) {
      stalled.emplace(process->segment->owner.uid, process->job_key);
    }
  }
  Set(Metric::kProcesses, processes_.size());
  Set(Metric::kSegmentBytes, admission_.Total(Resource::kSegmentBytes));
  Set(Metric::kStalledJobs, stalled.size());
  Set(Metric::kHeldDumps, held);
}

os::Clock::duration Node::Tick() {
  const Lock lock(mutex_);
  const os::Clock::time_point now = os::Clock::now();
  const bool samples = now >= next_sample_;
  if (samples) {
    next_sample_ = now + SampleAll();
    CaptureStalls();
    SetGauges();
  }
  FollowJobs(samples);
  runs_.Prune();
  tracer_.Tick();
  os::Clock::duration wait = next_sample_ - now;
  // The end of a dump or an errand does not wake the event loop.
  for (const auto& [key, job] : jobs_) {
    if (job->watched == 0 && job->attempts == 0)
      wait = std::min<os::Clock::duration>(wait, kUnoccupiedInterval);
  }
  if (!tracer_.empty()) wait = std::min<os::Clock::duration>(wait, kTracingInterval);
  bool occupied = false;
  for (const auto& [id, process] : processes_) {
    DumpIfDead(process);
    if (process->held && now >= process->held->retry && !shutdown_) SubmitLastDump(process);
    occupied |= !process->end;
    if (process->end && !process->held)
      wait = std::min<os::Clock::duration>(wait, kUnoccupiedInterval);
    if (const auto due = process->requests.Due(); due && !process->end) {
      if (*due > now) wait = std::min(wait, *due - now);
      if (*due <= now) ServeDumpRequest(process, now);
    }
    if (process->death.dying() && !process->end) wait = kDyingInterval;
  }
  if (shutdown_ || (config()->is_private && !occupied))
    return std::min<os::Clock::duration>(wait, kUnoccupiedInterval);
  return wait;
}

void Node::BeginShutdown() {
  const Lock lock(mutex_);
  if (shutdown_) return;
  shutdown_ = os::Clock::now();
  gpus_.Hurry();
  for (const auto& [id, process] : processes_) {
    if (process->death.dying()) continue;
    Sample(*process);
    Submit(OrderFor(*process, DumpReason::kShutdown));
  }
}

bool Node::TryLeave() {
  const Lock lock(mutex_);
  const os::Clock::time_point now = os::Clock::now();
  // A private daemon stays only for a verdict that a hook waits for.
  const auto is_awaited = [&](const auto& entry) {
    return config()->is_private ? !shutdown_ && (entry.second->has_hook || entry.second->has_shared)
                                : !entry.second->has_own_row;
  };
  const bool unneeded = processes_.empty() && runs_.empty() &&
                        std::ranges::none_of(jobs_, is_awaited) && (shutdown_ || errands_.Empty());
  const auto dying = [](const auto& entry) {
    return entry.second->death.dying() && !entry.second->held;
  };
  if (shutdown_) {
    leaving_ =
        unneeded || (now > *shutdown_ + kShutdownGrace && std::ranges::none_of(processes_, dying));
  } else {
    leaving_ =
        config()->is_private && unneeded && (ever_used_ || now > started_ + kFirstCallerGrace);
  }
  // No later daemon may come to this work path.
  return leaving_ = leaving_ && gpus_.Empty() && queue_.Empty() &&
                    (!config()->is_private || shutdown_ || ager_.TryFinish());
}

}  // namespace uctrace::daemon
