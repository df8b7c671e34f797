#include "cli/run/session.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>

#include "cli/command.h"
#include "cli/live/daemons.h"
#include "cli/live/live_jobs.h"
#include "recorder/clock.h"
#include "recorder/digest.h"
#include "recorder/job_identity.h"
#include "recorder/settings.h"

namespace uctrace::cli {
namespace {

constexpr DaemonClient::Seconds kPatience{10};
constexpr std::chrono::seconds kRejoinPause{1};
// A job with long waits by design must not bury its own output.
constexpr int kMostStallsShown = 3;

// A shell in a job step of one task is no rank, and may well start launchers of its own.
bool IsOneOfSeveralRanks(const recorder::JobIdentity& job) {
  return job.rank >= 0 && (job.size > 1 || std::string_view(job.launcher) == "pmix");
}

// False if it was told to stop.
bool Pause(std::chrono::seconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

std::string Digest(const char* text) { return fmt::format("{:016x}", recorder::DigestText(text)); }

}  // namespace

Session::Session(std::filesystem::path work_path) {
  const recorder::JobIdentity job = recorder::IdentifyJob();
  const std::string_view outer = recorder::OwnVariable(recorder::kRunIdVariable);
  context_.inside_launcher = IsOneOfSeveralRanks(job);
  context_.id = fmt::format("{}{}{}", outer, outer.empty() ? "" : "/",
                            context_.inside_launcher ? Digest(job.key) : RandomName());
  context_.work_path = std::move(work_path);
  context_.start_time = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  run_.set_id(context_.id);
  if (context_.inside_launcher) run_.set_rank(job.rank);
}

void Session::Warn(const std::string& warning) {
  context_.warned.push_back(warning);
  if (speaks()) Note(warning);
}

Status Session::JoinPrivate() {
  Result<DaemonClient> daemon =
      JoinPrivateDaemon(Digest(context_.id.c_str()), context_.work_path, run_);
  if (!daemon) return daemon.error();
  daemon_ = *daemon;
  return Ok{};
}

std::optional<std::string> Session::Begin() {
  daemon_.emplace(NodeDaemonAddress());
  const auto begun = daemon_->BeginRun(run_, kPatience);
  if (begun) return daemon_->address();
  const bool named = !recorder::OwnVariable(recorder::kSocketVariable).empty() &&
                     !IsPrivateAddress(daemon_->address());
  if (named || !daemon_->absent()) Warn(begun.error().message + "; starting a private one");
  daemon_.reset();
  if (const Status joined = JoinPrivate(); !joined) {
    Warn(joined.error().message + "; the job's records will stay in /dev/shm");
    return std::nullopt;
  }
  return daemon_->address();
}

bool Session::Rejoin(DaemonClient& daemon) {
  rejoined_ = true;
  return static_cast<bool>(daemon.BeginRun(run_, kPatience));
}

void Session::WatchForStalls() {
  if (!daemon_ || !speaks()) return;
  const auto watch = [this, address = daemon_->address()](const std::stop_token& stop) {
    DaemonClient daemon(address);
    proto::AwaitStallRequest request;
    request.set_run_id(run_.id());
    for (int shown = 0;; ++shown) {
      Result<proto::Stall> stall = daemon.AwaitStall(request, stop);
      while (!stall && !IsPrivateAddress(address) && Pause(kRejoinPause, stop)) {
        if (daemon.forgot_run() && Rejoin(daemon)) request.set_after(0);
        stall = daemon.AwaitStall(request, stop);
      }
      if (!stall) return;
      if (shown == kMostStallsShown) {
        return Note("further stalls are dumped but not shown; --stall-timeout sets the limit");
      }
      NoteStall(context_, *stall);
      request.set_after(stall->number());
    }
  };
  try {
    stall_watcher_ = std::jthread(watch);
  } catch (const std::system_error& error) {
    Note(fmt::format("stalls will be dumped but not shown: {}", error.what()));
  }
}

Result<proto::EndRunReply> Session::TryEnd(const proto::EndRunRequest& request) {
  // Dumps may take minutes, but a daemon that is stopped must not hold the job for as long.
  const Result<proto::Info> info = daemon_->GetInfo(kPatience);
  return info ? daemon_->EndRun(request) : info.error();
}

void Session::End(int32_t child_pid, int wait_status, bool interrupted) {
  stall_watcher_ = {};
  if (!daemon_) return;
  proto::EndRunRequest request;
  *request.mutable_run() = run_;
  request.set_child_pid(child_pid);
  request.set_wait_status(wait_status);
  request.set_interrupted(interrupted);
  Result<proto::EndRunReply> reply = TryEnd(request);
  // The node's daemon may have been restarted, and taken over the processes of the one before.
  if (!reply && !daemon_->hung() && !IsPrivateAddress(daemon_->address()) && Rejoin(*daemon_)) {
    reply = TryEnd(request);
  }
  const bool complete = reply && !rejoined_;
  if (!reply && !daemon_->hung()) {
    // The segments have outlived the daemon, and a new one finds them.
    Warn("the daemon ended before the job did, so the order and manner of deaths may be unknown");
    const Status joined = JoinPrivate();
    reply = joined ? TryEnd(request) : joined.error();
  }
  if (!reply) {
    Note(reply.error().message + "; `uctrace-ctl ps` shows which records are not on disk yet");
  } else if (reply->summarize()) {
    NoteSummary(context_, *reply, complete);
  } else if (!reply->ended().empty() && !reply->ended(0).error().empty()) {
    NoteTrouble({reply->ended(0)});
  }
}

}  // namespace uctrace::cli
