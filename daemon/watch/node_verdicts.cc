// When a Node has its jobs judged, and what it does with their verdicts.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "daemon/host/log.h"
#include "daemon/host/work_path.h"
#include "daemon/verdicts/announce.h"
#include "daemon/verdicts/judge.h"
#include "daemon/watch/node.h"
#include "model/text.h"
#include "store/retention/aging.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using Kind = model::JudgeTask::Kind;

// The other nodes' tables must be there by the time that rank 0's node looks.
constexpr std::chrono::nanoseconds kWaitBeforeLook = 5s;
constexpr std::chrono::nanoseconds kWaitBeforeSharing = 3s;
constexpr auto kShortestPauseBetweenLooks = 3s;
constexpr int kLookRestFactor = 50;  // A job that keeps waiting costs this share of a core.
constexpr auto kLookCredit = 3min;   // So that the first few looks need no rest.
constexpr auto kLateRankGrace = 1s;  // For a rank of this node that has yet to start.
constexpr auto kHookGrace = 2s;      // From a verdict to the end of its job.
constexpr auto kTermGrace = 10s;
// The pause between attempts at the last verdict doubles from a second.
constexpr int kAttemptsForMissingRanks = 3;
constexpr int kAttemptsForRunningRanks = 14;
constexpr size_t kMostKeptVerdicts = 16;
constexpr size_t kMostEndedEntries = 16384;
constexpr size_t kMostTableBytes = 24 << 20;
// Users' judges have their uids as lanes.
constexpr int64_t kRowLane = -1;
constexpr int64_t kRebuildLane = -2;
constexpr int64_t kFirstHookLane = -3;
constexpr int64_t kHookLanes = 4;

}  // namespace

Node::SharedJob Node::Follow(const Segment& segment, const model::Process& outline,
                             const Watched& process) {
  SharedJob& job = jobs_[{segment.owner.uid, process.job_key}];
  if (!job) job = std::make_shared<FollowedJob>(outline, segment.User(), *config());
  ++job->arrived;
  ++job->watched;
  job->has_own_row = false;
  job->world_size = std::max(job->world_size, outline.world_size);
  job->leads |= outline.rank <= 0 && model::SpawnOf(outline) == 0;
  job->stands_by |= outline.rank == outline.world_size - 1 && model::SpawnOf(outline) == 0 &&
                    !job->task.nodes.empty();
  job->has_hook |= runs_.WantVerdicts(segment.owner.uid, process.run_id);
  return job;
}

void Node::NoteEndInJob(FollowedJob& job, const model::Report& report) {
  const os::Clock::time_point now = os::Clock::now();
  if (report.readable && job.ended.size() < kMostEndedEntries) {
    job.ended.push_back(store::EntryOf(report));
    job.ended.back().live = false;
  }
  if (report.Failed() && !job.first_failure) job.first_failure = now;
  if (--job.watched > 0) return;
  job.not_before = now + (job.arrived >= job.world_size ? 0s : kLateRankGrace);
  job.attempts = 0;
}

void Node::FollowJobs(bool sampled) {
  const os::Clock::time_point now = os::Clock::now();
  std::set<const FollowedJob*> suspects;
  for (const auto& [id, process] : processes_) {
    if (!sampled || process->death.dying()) continue;
    const FollowedJob& job = *process->job;
    const std::chrono::nanoseconds least = job.leads ? kWaitBeforeLook : kWaitBeforeSharing;
    const Progress& progress = process->progress;
    if ((job.first_failure && now - *job.first_failure >= least) ||
        (progress.still() >= least.count() && (progress.waiting() || process->is_in_fault))) {
      suspects.insert(&job);
    }
  }
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const SharedJob job = (next++)->second;
    if (!sampled && job->watched > 0) continue;
    if (shutdown_) job->not_before = std::min(job->not_before, now);
    const std::optional<Kind> due = job->Due(suspects.contains(job.get()), now);
    if (due == Kind::kConclude) {
      Conclude(job);
    } else if (due && !shutdown_) {
      due == Kind::kCancel ? Cancel(job) : Judge(job, *due);
    }
  }
}

void Node::Conclude(const SharedJob& job) {
  const uint32_t uid = job->user.credentials.uid;
  if (job->ended.empty()) return Forget(*job);
  model::JobRow row = job->OwnRow();
  const bool judged = (job->leads || (job->stands_by && row.failed)) && !row.whole && !shutdown_ &&
                      (job->has_hook || !config()->is_private);
  if (!std::exchange(job->has_own_row, true) && !config()->is_private) {
    const bool announces = job->leads && !judged && (job->verdict.empty() || row.whole);
    // It is busy until then, so that the judge's row comes after this one.
    job->busy = errands_.TrySubmit(kRowLane, [this, row, uid, announces, job]() mutable {
      Sanitize(row, uid);
      // A daemon before this one may have announced it.
      const std::string earlier = history_.LiveVerdictOf(uid, row.key);
      if (!earlier.empty() && !row.whole) row.verdict = earlier;
      history_.Put(row);
      if (announces && row.verdict != earlier) Announce(row, *config());
      const Lock lock(mutex_);
      if (job->verdict.empty()) job->verdict = earlier;
      job->busy = false;
    });
  }
  if (!judged) return Forget(*job);
  if (!job->busy) Judge(job, Kind::kConclude);
}

void Node::Forget(const FollowedJob& job) {
  std::erase_if(jobs_, [&](const auto& entry) { return entry.second.get() == &job; });
  verdict_given_.notify_all();
}

void Node::Judge(const SharedJob& job, Kind kind) {
  model::JudgeTask task = job->task;
  task.kind = kind;
  task.has_failed_here = job->first_failure.has_value();
  task.is_last_attempt = job->attempts >= kAttemptsForMissingRanks;
  task.stands_by = !job->leads;
  task.announced = job->verdict;
  task.told = job->told || job->stalled;
  if (job->arrived >= job->world_size) task.nodes.clear();
  for (const auto& [id, process] : processes_) {
    if (process->job == job && !process->death.dying() && task.speaker == 0)
      task.speaker = process->segment->pid;
  }
  job->busy = errands_.TrySubmit(job->user.credentials.uid, [this, job, task]() mutable {
    const uint32_t uid = job->user.credentials.uid;
    const os::Clock::time_point began = os::Clock::now();
    if (task.kind == Kind::kLook || task.kind == Kind::kShare) task.tables = Tables(uid, task.key);
    const std::chrono::nanoseconds reading = os::Clock::now() - began;
    if (task.announced.empty()) task.announced = history_.LiveVerdictOf(uid, task.key);
    const std::string earlier = task.announced;
    const Kind done = task.kind;
    model::Judgement judgement =
        AskJudge(std::move(task), job->user, *config(), [this] { return errands_.stopping(); });
    judgement.cpu = std::clamp<int64_t>(judgement.cpu, 0, 60 * config::kSecond) + reading.count();
    judgement.rows.resize(std::min<size_t>(judgement.rows.size(), 1));
    const bool announces = !judgement.rows.empty() && judgement.rows[0].verdict != earlier;
    for (model::JobRow& row : judgement.rows) {
      row.key = job->task.key;
      history_.Put(row);
      if (announces) Announce(row, *config());
    }
    const Lock lock(mutex_);
    if (!earlier.empty()) job->verdict = earlier;
    if (announces && judgement.rows[0].failed) PassOn(*job, judgement);
    if (!judgement.rows.empty()) job->id = judgement.rows[0].id;
    NoteJudgement(job, done, judgement);
  });
  if (!job->busy && kind == Kind::kConclude) Forget(*job);
}

void Node::PassOn(FollowedJob& job, const model::Judgement& judgement) {
  const model::JobRow& row = judgement.rows.front();
  job.verdict = row.verdict;
  job.told |= judgement.told;
  if (job.has_hook) {
    if (verdicts_.size() == kMostKeptVerdicts) verdicts_.pop_front();
    verdicts_.push_back(
        {row.uid, job.run_id, {++verdicts_given_, row.id, row.verdict, judgement.json}});
    verdict_given_.notify_all();
  }
  if (config()->settings.announce.hook.empty()) return;
  errands_.TrySubmit(kFirstHookLane - static_cast<int64_t>(row.uid + hooks_run_++) % kHookLanes,
                     [this, row, json = judgement.json] {
                       RunSiteHook(row, json, *config(), [this] { return errands_.stopping(); });
                     });
}

void Node::NoteJudgement(const SharedJob& job, Kind kind, const model::Judgement& judgement) {
  const os::Clock::time_point now = os::Clock::now();
  job->busy = false;
  if (kind == Kind::kShare || kind == Kind::kUnshare) job->has_shared = kind == Kind::kShare;
  if (kind == Kind::kConclude && job->watched == 0) {
    const int most = judgement.others_run && !config()->is_private ? kAttemptsForRunningRanks
                                                                   : kAttemptsForMissingRanks;
    if (!judgement.rows.empty() || job->attempts >= most || !job->leads) return Forget(*job);
    job->not_before = now + 1s * (1 << job->attempts++);
  }
  if (kind == Kind::kCancel && judgement.cancel) LogInfo("Slurm has cancelled job " + job->id);
  if (job->watched == 0) return;
  if (kind == Kind::kCancel) {
    job->not_before = now + (judgement.cancel ? kTermGrace : 0s);
  } else if (kind == Kind::kLook && judgement.cancel && job->task.may_cancel) {
    job->cancel_steps = 1;
    job->not_before = now + kHookGrace;
  } else if (kind != Kind::kUnshare) {
    job->paid_until =
        std::max(job->paid_until, now) + kLookRestFactor * std::chrono::nanoseconds(judgement.cpu);
    job->not_before = std::max(now + kShortestPauseBetweenLooks, job->paid_until - kLookCredit);
  }
}

// First through its scheduler. Else a launcher ends a job whose ranks have died.
void Node::Cancel(const SharedJob& job) {
  const int step = job->cancel_steps++;
  if (step == 1) {
    LogInfo(fmt::format("cancelling job {} of uid {}", job->id, job->user.credentials.uid));
    return Judge(job, Kind::kCancel);
  }
  job->not_before = os::Clock::now() + kTermGrace;
  for (const auto& [id, process] : processes_) {
    const Segment& segment = *process->segment;
    // While it holds its segment, the pid is still its own.
    if (process->job == job && segment.pid > 0 && segment.WriterLives())
      kill(segment.pid, step == 2 ? SIGTERM : SIGKILL);
  }
}

std::vector<std::string> Node::Tables(uint32_t uid, const std::string& job_key) {
  std::vector<std::future<std::string>> replies;
  Lock lock(mutex_);
  for (const auto& [id, process] : processes_) {
    if (process->segment->owner.uid != uid || process->job_key != job_key ||
        process->death.dying() || leaving_)
      continue;
    const auto reply = std::make_shared<std::promise<std::string>>();
    replies.push_back(reply->get_future());
    DumpOrder order = OrderFor(*process, model::DumpReason::kError);
    order.task.to_memory = order.task.only_tables = true;
    order.done = [reply](const Reply& done) { reply->set_value(done.held); };
    queue_.Submit(std::move(order));
  }
  lock.unlock();
  std::vector<std::string> tables;
  size_t bytes = 0;
  for (std::future<std::string>& reply : replies) {
    std::string one = reply.get();
    if (!one.empty() && (bytes += one.size()) <= kMostTableBytes) tables.push_back(std::move(one));
  }
  return tables;
}

std::optional<model::Verdict> Node::AwaitVerdict(uint32_t uid, const std::string& run_id,
                                                 uint64_t after, const Cancelled& cancelled) {
  const Run run{uid, run_id};
  const auto is_of_run = [&](const auto& job) {
    return run.Covers(job.first.first, job.second->run_id);
  };
  Lock lock(mutex_);
  while (true) {
    for (const KeptVerdict& kept : verdicts_) {
      if (kept.verdict.number > after && run.Covers(kept.uid, kept.run_id)) return kept.verdict;
    }
    if (cancelled() || (!runs_.IsUnderWay(uid, run_id) && std::ranges::none_of(jobs_, is_of_run)))
      return std::nullopt;
    verdict_given_.wait_for(lock, kCancelInterval);
  }
}

void Node::OpenHistory() {
  if (history_.Open()) errands_.TrySubmit(kRebuildLane, [this] { RebuildHistory(); });
}

void Node::RebuildHistory() {
  const std::shared_ptr<const Config> settings = config();
  std::set<uint32_t> users = UsersWithWorkPaths(*settings);
  if (const auto places = aging::PlacesIn(settings->work_path)) {
    for (const aging::UserWorkPath& place : *places) users.insert(place.owner.credentials.uid);
  }
  size_t rows = 0;
  const auto stopping = [this] { return errands_.stopping(); };
  for (const uint32_t uid : users) {
    if (stopping()) return;
    model::JudgeTask task{.kind = Kind::kRebuild,
                          .start_time = started_at_,
                          .work_paths = RememberedWorkPaths(*settings, uid)};
    task.work_paths.push_back(settings->WorkPathOf(uid));
    const os::User user{{uid, uid}, /*look_up=*/true};
    for (const model::JobRow& row : AskJudge(task, user, *settings, stopping).rows) {
      history_.Put(row);
      ++rows;
    }
  }
  if (rows > 0) LogInfo(fmt::format("the history of jobs has {} rows from the dumps", rows));
}

}  // namespace uctrace::daemon
