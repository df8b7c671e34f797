#include "cli/run/session.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>

#include "cli/command.h"
#include "cli/run/summary.h"
#include "cli/run/verdict_hook.h"
#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "jobs/local/live_jobs.h"
#include "os/helper.h"
#include "recorder/clock.h"
#include "recorder/digest.h"
#include "recorder/job_identity.h"

namespace uctrace::cli {
namespace {

constexpr jobs::DaemonClient::Seconds kTimeout{10};
constexpr std::chrono::seconds kLongestCheck{5};
constexpr std::chrono::seconds kLongestSummary{30};
constexpr std::chrono::seconds kRejoinPause{1};
// A job with long waits by design must not bury its own output.
constexpr int kMostStallsShown = 3;

// A shell in a job step of one task is no rank, and may well start launchers of its own.
bool IsOneOfSeveralRanks(const recorder::JobIdentity& job) {
  const std::string_view launcher = job.launcher;  // These two may not tell the size.
  return job.rank >= 0 && (job.size > 1 || launcher == "pmix" || launcher == "pals");
}

// False if it was told to stop.
bool Pause(std::chrono::seconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

std::string Digest(const char* text) { return fmt::format("{:016x}", recorder::DigestText(text)); }

bool HasHung(const Result<model::RunOutcome>& reply) {
  return !reply && reply.error().code == ErrorCode::kTimeout;
}

}  // namespace

Session::Session(const std::filesystem::path& work_path, std::string hook)
    : hook_(std::move(hook)) {
  const recorder::JobIdentity job = recorder::IdentifyJob();
  const std::string_view outer = config::OwnVariable(config::kRunIdVariable);
  const bool inside = IsOneOfSeveralRanks(job);
  context_.inside_launcher = inside;
  context_.id =
      fmt::format("{}{}{}", outer, outer.empty() ? "" : "/",
                  inside ? recorder::kRunInsideLauncher + Digest(job.key) : jobs::RandomName());
  context_.work_path = work_path;
  context_.start_time = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  run_.id = context_.id;
  run_.save_orphans = true;
  if (inside) run_.rank = job.rank;
  run_.wants_verdicts = speaks() && !hook_.empty();
}

void Session::Warn(const std::string& warning) {
  context_.warned.push_back(warning);
  if (speaks()) Note(warning);
}

bool Session::has_node_daemon() const {
  return daemon_ && !jobs::IsPrivateAddress(daemon_->address());
}

void Session::CheckWorkPath() {
  if (!speaks()) return;
  const Result<std::string> trouble = AskHelper(context_, kLongestCheck);
  constexpr char kRuns[] = "; the command runs all the same";
  if (trouble && !trouble->empty()) Warn(*trouble + kRuns);
  if (!trouble && trouble.error().code == ErrorCode::kTimeout) {
    Warn("the work path " + context_.work_path + " does not answer" + kRuns);
  }
}

void Session::Summarize(const RunTask& task) const {
  if (!AskHelper(task, kLongestSummary)) {
    Note("no summary could be made; try: uctrace-ctl diagnose");
  }
}

Status Session::JoinPrivate() {
  Result<jobs::DaemonClient> daemon =
      jobs::JoinPrivateDaemon(Digest(context_.id.c_str()), context_.work_path, run_);
  if (!daemon) return daemon.error();
  daemon_ = *daemon;
  return Ok{};
}

std::optional<std::string> Session::Begin() {
  daemon_.emplace(jobs::NodeDaemonAddress());
  const auto begun = daemon_->BeginRun(run_, kTimeout);
  if (begun) return daemon_->address();
  const bool named = !config::OwnVariable(config::kSocketVariable).empty() &&
                     !jobs::IsPrivateAddress(daemon_->address());
  if (named || begun.error().code != ErrorCode::kGone) {
    Warn(begun.error().message + "; starting a private one");
  }
  daemon_.reset();
  if (const Status joined = JoinPrivate(); !joined) {
    Warn(joined.error().message + "; the job's records will stay in /dev/shm");
    return std::nullopt;
  }
  return daemon_->address();
}

bool Session::Rejoin() {
  rejoined_ = true;
  return static_cast<bool>(daemon_->BeginRun(run_, kTimeout));
}

void Session::WatchStalls(const std::stop_token& stop) {
  uint64_t last = 0;
  for (int shown = 0;; ++shown) {
    Result<model::Stall> stall = daemon_->AwaitStall(run_.id, last, stop);
    while (!stall && has_node_daemon() && Pause(kRejoinPause, stop)) {
      if (stall.error().code == ErrorCode::kNotFound && Rejoin()) last = 0;
      stall = daemon_->AwaitStall(run_.id, last, stop);
    }
    if (!stall) return;
    if (shown == kMostStallsShown) {
      return Note("further stalls are dumped but not shown; --stall-timeout sets the limit");
    }
    last = stall->number;
    RunTask task = context_;
    task.complete = true;
    task.kind = RunTask::Kind::kStall;
    task.dumped = std::move(stall->reports);
    Summarize(task);
  }
}

void Session::WatchForStalls() {
  if (!daemon_ || !speaks()) return;
  if (run_.wants_verdicts) {
    Result<os::Helper> helper =
        StartHookHelper({hook_, daemon_->address(), run_.id, context_.inside_launcher});
    if (helper) hook_helper_ = std::move(*helper);
    if (!helper) Note("--on-verdict will not run: " + helper.error().message);
  }
  try {
    stall_watcher_ = std::jthread([this](const std::stop_token& stop) { WatchStalls(stop); });
  } catch (const std::system_error& error) {
    Note(fmt::format("stalls will be dumped but not shown: {}", error.what()));
  }
}

Result<model::RunOutcome> Session::TryEnd(const model::RunEnd& request) {
  // Dumps may take minutes, but a daemon that is stopped must not hold the job for as long.
  const Result<model::DaemonInfo> info = daemon_->GetInfo(kTimeout);
  return info ? daemon_->EndRun(request) : info.error();
}

void Session::End(int32_t child_pid, int wait_status, bool interrupted) {
  stall_watcher_ = {};
  if (!daemon_) return;
  const model::RunEnd request{run_.id, child_pid, wait_status, interrupted};
  Result<model::RunOutcome> reply = TryEnd(request);
  // The node's daemon may have been restarted, and taken over the processes of the one before.
  if (!reply && !HasHung(reply) && has_node_daemon() && Rejoin()) {
    reply = TryEnd(request);
  }
  context_.complete = reply && !rejoined_;
  if (!reply && !HasHung(reply)) {
    // The segments have outlived the daemon, and a new one finds them.
    Warn("the daemon ended before the job did, so the order and manner of deaths may be unknown");
    const Status joined = JoinPrivate();
    reply = joined ? TryEnd(request) : joined.error();
  }
  if (!reply) {
    Note(reply.error().message + "; `uctrace-ctl ps` shows which records are not on disk yet");
  } else if (reply->summarize) {
    context_.wait_status = wait_status;
    context_.kind = RunTask::Kind::kEnd;
    context_.dumped = std::move(reply->ended);
    context_.living = std::move(reply->living);
    Summarize(context_);
  } else if (!reply->ended.empty() && !reply->ended[0].error.empty()) {
    jobs::NoteTrouble(reply->ended);
  }
  // Inside a launcher, the verdict needs the other ranks to end, which may wait for this one's end.
  if (hook_helper_ && !context_.inside_launcher) AwaitHookHelper(hook_helper_);
}

}  // namespace uctrace::cli
