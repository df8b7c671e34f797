// What clients ask of a Node.
#include <algorithm>
#include <future>

#include "daemon/api/readers.h"
#include "daemon/dump/describe.h"
#include "daemon/watch/node.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using model::DumpReason;

// A launcher may end before the ranks that it has just killed.
constexpr auto kStragglerGrace = 2s;
constexpr auto kStragglerInterval = 5ms;

// Orders, and the wait for their reports.
class Batch {
 public:
  DumpOrder Add(DumpOrder order) {
    const auto promise = std::make_shared<std::promise<model::Report>>();
    reports_.push_back(promise->get_future());
    order.done = [promise](const Reply& reply) { promise->set_value(reply.report); };
    return order;
  }

  model::Reports Await() {
    model::Reports all;
    for (std::future<model::Report>& report : reports_) all.push_back(report.get());
    return all;
  }

 private:
  std::vector<std::future<model::Report>> reports_;
};

bool Selects(const model::DumpRequest& request, int32_t pid, const std::string& job_key) {
  return request.pid.value_or(pid) == pid && request.job_key.value_or(job_key) == job_key;
}

}  // namespace

std::optional<DumpOrder> Node::OrderForUnwatched(Segment segment, const model::Report& read) {
  DumpOrder order{.job_key = read.process.job_key};
  const Result<Admission::Ticket> ticket =
      admission_.Take(segment.owner.uid, Resource::kDescriptors);
  if (ticket) {
    order.ticket = *ticket;
  } else {
    order.refusal = ticket.error();
  }
  if (!segment.WriterLives()) {
    if (!segment.TryAdopt()) return std::nullopt;
    const Lock lock(mutex_);
    order.task.reason = DumpReason::kEnded;
    order.task.death = journal_.Find(segment.Key()).value_or(model::Death{});
  }
  order.segment = std::make_shared<Segment>(std::move(segment));
  return order;
}

model::Reports Node::List(uint32_t uid, model::Scope scope, bool with_totals,
                          const Cancelled& cancelled) {
  model::Reports reports;
  const std::shared_ptr<const Config> settings = config();
  Readers readers;
  const auto add = [&](const Segment& segment) -> model::Report& {
    model::Report& report = reports.emplace_back(ReadReport(segment, *settings));
    if (with_totals && report.readable) readers.Count(segment, cancelled, report);
    return report;
  };
  if (scope == model::Scope::kUnwatched) {
    ForEachUnclaimedSegment(uid, nullptr, [&](const Segment& segment) {
      model::Report& report = add(segment);
      if (!segment.WriterLives()) report.death.emplace();
    });
    return reports;
  }
  struct Seen {
    SharedSegment segment;
    bool dying;
    bool stalled;
    std::string verdict;
  };
  std::vector<Seen> visible;
  Lock lock(mutex_);
  for (const auto& [id, process] : processes_) {
    if (!process->segment->IsVisibleTo(uid)) continue;
    visible.push_back({process->segment, process->death.dying(), process->progress.captured(),
                       process->job->verdict});
  }
  lock.unlock();
  for (const Seen& seen : visible) {
    model::Report& report = add(*seen.segment);
    if (seen.dying) report.death.emplace();
    report.stalled = seen.stalled && !seen.dying;
    report.verdict = seen.verdict;
  }
  return reports;
}

model::Reports Node::Dump(uint32_t uid, const model::DumpRequest& request) {
  Batch batch;
  const auto submit = [&](DumpOrder order) {
    // Root's choice of a place is for other users' dumps only if they have no other.
    if (order.segment->owner.uid == uid) order.task.requested_work_path = request.work_path;
    Submit(batch.Add(std::move(order)));
  };
  if (request.scope == model::Scope::kUnwatched) {
    ForEachUnclaimedSegment(uid, nullptr, [&](Segment segment) {
      const model::Report read = ReadReport(segment, *config());
      if (!Selects(request, read.pid, read.process.job_key)) return;
      if (auto order = OrderForUnwatched(std::move(segment), read)) submit(std::move(*order));
    });
    return batch.Await();
  }
  std::vector<SharedWatched> dying;
  Lock lock(mutex_);
  for (const auto& [id, process] : processes_) {
    const Segment& segment = *process->segment;
    if (!segment.IsVisibleTo(uid) || !Selects(request, process->pid, process->job_key)) continue;
    if (process->death.dying()) {
      if (process->held && process->last_report) {
        SubmitLastDump(process, request.work_path, segment.owner.uid != uid);
      }
      dying.push_back(process);
    } else {
      Sample(*process);
      submit(OrderFor(*process, DumpReason::kRequested));
    }
  }
  lock.unlock();
  model::Reports reports = batch.Await();
  lock.lock();
  for (const SharedWatched& process : dying) {
    AwaitLastDump(lock, process, [] { return false; });
    if (process->last_report) reports.push_back(*process->last_report);
  }
  return reports;
}

std::vector<SharedSegment> Node::Living(uint32_t uid, const std::string& job_key) {
  const Lock lock(mutex_);
  std::vector<SharedSegment> living;
  for (const auto& [id, process] : processes_) {
    if (process->segment->IsVisibleTo(uid) && !process->death.dying() &&
        (job_key.empty() || job_key == process->job_key)) {
      living.push_back(process->segment);
    }
  }
  return living;
}

bool Node::BeginRun(const os::Peer& caller, const model::RunBegin& run, Admission::Ticket ticket) {
  Lock lock(mutex_);
  if (leaving_ || shutdown_) return false;
  runs_.Begin(caller, run, std::move(ticket));
  const bool is_first = !std::exchange(ever_used_, true);
  lock.unlock();
  if (is_first && run.save_orphans && config()->is_private) {
    DumpOrphansOfEarlierRuns(caller.user.uid, run.id);
  }
  return true;
}

// A scheduler that kills a job's whole cgroup kills its private daemon too.
void Node::DumpOrphansOfEarlierRuns(uint32_t uid, const std::string& run_id) {
  ForEachUnclaimedSegment(uid, nullptr, [&](Segment segment) {
    if (segment.owner.uid != uid || segment.WriterLives()) return;
    const model::Report read = ReadReport(segment, *config());
    if (!read.readable || read.process.run_id.starts_with(run_id)) return;
    std::optional<DumpOrder> order = OrderForUnwatched(std::move(segment), read);
    if (!order) return;
    AllowLastResorts(*order);
    Submit(std::move(*order));
  });
}

std::vector<Node::SharedWatched> Node::ProcessesOf(const Run& run) const {
  std::vector<SharedWatched> found;
  for (const auto& [id, process] : processes_) {
    if (run.Covers(process->segment->owner.uid, process->run_id)) found.push_back(process);
  }
  return found;
}

void Node::AwaitStragglers(Lock& lock, const Run& run) {
  const auto lives = [](const SharedWatched& process) {
    process->death.Check();
    return !process->death.dying();
  };
  const os::Clock::time_point deadline = os::Clock::now() + kStragglerGrace;
  while (std::ranges::any_of(ProcessesOf(run), lives) && os::Clock::now() < deadline) {
    dumped_.wait_for(lock, kStragglerInterval);
  }
}

// They could not reach this daemon, or were watched by one that has died.
void Node::DumpOrphansOf(const Run& run, const model::RunEnd& request) {
  Batch batch;
  ForEachUnclaimedSegment(run.uid, nullptr, [&](Segment segment) {
    const model::Report read = ReadReport(segment, *config());
    if (!run.Covers(read.uid, read.process.run_id)) return;
    const bool is_child = read.pid == request.child_pid;
    // Inside a launcher each caller knows how its own child ended, and a failed dump stays failed.
    Lock lock(mutex_);
    if ((!is_child && !run.callers.empty()) ||
        std::ranges::count(run.ended, segment.name, &model::Report::segment) > 0) {
      return;
    }
    lock.unlock();
    std::optional<DumpOrder> order = OrderForUnwatched(std::move(segment), read);
    if (!order || !order->task.death) return;
    if (is_child) SetStatus(*order->task.death, request.wait_status);
    AllowLastResorts(*order);
    Submit(batch.Add(std::move(*order)));
  });
  const model::Reports reports = batch.Await();
  const Lock lock(mutex_);
  for (const model::Report& report : reports) runs_.NoteEnded(report);
}

std::optional<model::RunOutcome> Node::EndRun(const os::Peer& caller, const model::RunEnd& request,
                                              const Cancelled& cancelled) {
  Lock lock(mutex_);
  const std::shared_ptr<Run> run = runs_.Find(caller.user.uid, request.id);
  if (!run) return std::nullopt;
  if (const auto own = run->callers.find(caller.pid); own != run->callers.end()) {
    run->callers.erase(own);
  }
  run->DropDeadCallers();
  ++run->ending;
  const bool last = run->callers.empty();
  for (const SharedWatched& process : ProcessesOf(*run)) {
    if (caller.pid != 0 && process->segment->pid == request.child_pid) {
      process->death.NoteStatus(request.wait_status);
    }
  }
  if (last) AwaitStragglers(lock, *run);
  std::vector<SharedWatched> dying = ProcessesOf(*run);
  std::erase_if(dying, [](const SharedWatched& process) { return !process->death.dying(); });
  for (const SharedWatched& process : dying) AwaitLastDump(lock, process, cancelled);
  const auto find_child = [&] {
    return std::ranges::find(run->ended, request.child_pid, &model::Report::pid);
  };
  if (last || find_child() == run->ended.end()) {
    lock.unlock();
    DumpOrphansOf(*run, request);
    lock.lock();
  }
  --run->ending;

  const auto child = find_child();
  const bool has_child = child != run->ended.end();
  const bool failed = request.wait_status != 0 || (has_child && child->Failed());
  model::RunOutcome reply;
  reply.summarize =
      !run->summarized && ((failed && !request.interrupted) || (last && run->has_first_rank));
  if (!reply.summarize) {
    if (has_child) reply.ended = {*child};
    return reply;
  }
  run->summarized = true;
  reply.ended.assign(run->ended.begin(), run->ended.end());
  std::vector<SharedWatched> living = ProcessesOf(*run);
  std::erase_if(living, [](const SharedWatched& process) { return process->attempts > 0; });
  lock.unlock();
  for (const SharedWatched& process : living) {
    reply.living.push_back(ReadReport(*process->segment, *config()));
  }
  return reply;
}

std::optional<model::Stall> Node::AwaitStall(uint32_t uid, const std::string& run_id,
                                             uint64_t after, const Cancelled& cancelled) {
  Lock lock(mutex_);
  while (!cancelled()) {
    const std::shared_ptr<Run> run = runs_.Find(uid, run_id);
    if (!run) break;
    if (run->stall.number > after) return run->stall;
    stalled_.wait_for(lock, kCancelInterval);
  }
  return std::nullopt;
}

}  // namespace uctrace::daemon
