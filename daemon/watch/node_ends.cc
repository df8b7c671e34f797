// A Node's dealings with a process from its death until its last dump is on disk.
#include <algorithm>

#include "daemon/host/systemd.h"
#include "daemon/watch/node.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;

// The pause doubles up to so many times, to about a minute.
constexpr auto kFirstRetryPause = 1s;
constexpr int kMostDoublings = 6;
// A node's daemon first gives aging some seconds to make room.
constexpr int kAttemptsAtWorkPath = 2;
// Of one user's segments that wait for a work path.
constexpr uint64_t kMostHeldBytes = uint64_t{64} << 20;

}  // namespace

void Node::Journal(const Watched& process) {
  if (const model::Death death = process.death.SoFar(); death.time != 0) {
    journal_.Note(process.segment->Key(), death);
  }
}

void Node::DumpIfDead(const SharedWatched& process) {
  if (process->end) return;
  process->end = process->death.TryConclude();
  if (!process->end) return;
  Journal(*process);
  Sample(*process);
  // The segment is as the process left it, and a process's dumps are written in order.
  if (process->requests.open()) ServeDumpRequest(process, os::Clock::now());
  SubmitLastDump(process);
}

void Node::SubmitLastDump(const SharedWatched& process, const std::string& work_path,
                          bool in_user_folder) {
  process->last_report.reset();
  if (process->held) process->held->retry = os::Clock::time_point::max();
  DumpOrder order = OrderFor(*process, model::DumpReason::kEnded);
  order.task.death = process->end;
  order.task.last_progress = std::min(order.task.last_progress, process->end->time);
  order.task.held = process->held_dump;
  order.task.requested_work_path = work_path;
  order.in_user_folder = in_user_folder && !work_path.empty();
  if (config()->is_private || process->attempts >= kAttemptsAtWorkPath) {
    if (work_path.empty()) AllowLastResorts(order);
  }
  order.done = [this, process](const Reply& reply) {
    const Lock lock(mutex_);
    FinishLastDump(process, reply);
    dumped_.notify_all();
  };
  Submit(std::move(order));
}

void Node::AllowLastResorts(DumpOrder& order) {
  order.task.may_spill = true;
  order.may_keep = [this, segment = order.segment](bool failure) {
    return failure && HasRoomToHold(*segment);
  };
}

// Processes are dumped in the order of their deaths, so the first to die are the ones that stay.
bool Node::HasRoomToHold(const Segment& segment) {
  const uint32_t uid = segment.owner.uid;
  uint64_t bytes = 0;
  ForEachUnclaimedSegment(uid, nullptr, [&](const Segment& other) {
    if (other.owner.uid == uid && !other.WriterLives()) bytes += other.Bytes();
  });
  const Lock lock(mutex_);
  for (const auto& [id, process] : processes_) {
    if (process->segment->owner.uid != uid || process->attempts <= kAttemptsAtWorkPath) continue;
    if (id == segment.identity) return true;
    bytes += process->segment->Bytes();
  }
  return bytes < kMostHeldBytes;
}

void Node::FinishLastDump(const SharedWatched& process, const Reply& reply) {
  model::Report& report = process->last_report.emplace(reply.report);
  // The run must hear of it even if the segment has become unreadable.
  report.process.run_id = process->run_id;
  report.told = process->job->told;
  report.verdict = process->job->verdict;
  if (process->attempts == 0) {
    runs_.NoteEnded(report);
    NoteEndInJob(*process->job, report);
  }
  // A private daemon must leave, and so leaves the segment to `uctrace-ctl dump`.
  if (reply.outcome == Reply::Outcome::kUnwritable && !config()->is_private) {
    const auto pause = kFirstRetryPause * (1 << std::min(process->attempts++, kMostDoublings));
    // Its mounts may hold a private /dev/shm and /tmp, whose memory later jobs need.
    if (process->attempts > kAttemptsAtWorkPath) process->root.reset();
    process->held = Held{os::Clock::now() + pause, report.Failed()};
    if (process->attempts == 1) ager_.AgeNodeSoon(/*urgent=*/process->held->failure);
    return;
  }
  StopKeeping(process->kept_as);
  gpus_.Forget(*process->segment);
  tracer_.Remove(*process->segment, process->job_key);
  journal_.Forget(process->segment->Key());
  processes_.erase(process->segment->identity);
  process->held.reset();
  process->root.reset();
  process->tickets = {};
}

void Node::AwaitLastDump(Lock& lock, const SharedWatched& process, const Cancelled& cancelled) {
  while (!process->last_report && process->death.dying() && !cancelled()) {
    DumpIfDead(process);
    dumped_.wait_for(lock, kCancelInterval);
  }
}

Ager::Needs Node::NeedsOfAging() {
  const Lock lock(mutex_);
  Ager::Needs needs;
  for (const auto& [id, process] : processes_) {
    needs.running.emplace(process->segment->owner.uid, process->job_key);
    needs.failure_waits |= process->held && process->held->failure;
  }
  return needs;
}

void Node::RetryHeldNow() {
  const Lock lock(mutex_);
  for (const auto& [id, process] : processes_) {
    if (process->held && process->last_report) process->held->retry = os::Clock::now();
  }
}

}  // namespace uctrace::daemon
