#include "daemon/watch/death_watch.h"

#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "recorder/clock.h"

namespace uctrace::daemon {
namespace {

// For its last threads to go, and for its parent to reap it or to tell us the status.
constexpr std::chrono::seconds kTimeout{2};

std::atomic<uint64_t> deaths_seen{0};

}  // namespace

model::TimeNs RealTime() { return static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)); }

void SetStatus(model::Death& death, int wait_status) {
  if (WIFEXITED(wait_status)) death.exit_code = WEXITSTATUS(wait_status);
  if (WIFSIGNALED(wait_status)) death.signal = WTERMSIG(wait_status);
}

void ContinueOrderOfDeaths(uint64_t last) { deaths_seen = last; }

DeathWatch::DeathWatch(SharedSegment segment, os::ProcessHandle handle,
                       std::shared_ptr<OomCounter> oom)
    : segment_(std::move(segment)), handle_(std::move(handle)), oom_(std::move(oom)) {}

bool DeathWatch::IsEnding() const {
  return handle_.known() ? handle_.MainThreadEnding() : !segment_->WriterLives();
}

void DeathWatch::NoteHangUp(model::TimeNs time) {
  if (!dying() && IsEnding()) BeginDying(time);
}

void DeathWatch::CatchUp(const std::optional<model::Death>& recalled) {
  // Without its start time, a pid that lives may be another process's by now.
  if (!segment_->WriterLives() && handle_.pidfd() < 0 && handle_.start_ticks() == 0) handle_ = {};
  if (!IsEnding()) return;
  dying_ = true;
  dying_since_ = os::Clock::now();
  death_ = recalled.value_or(model::Death{});
  if (death_.exit_code) status_ = W_EXITCODE(*death_.exit_code, 0);
  if (death_.signal) status_ = W_EXITCODE(0, *death_.signal);
}

model::Death DeathWatch::SoFar() const {
  model::Death death = death_;
  if (status_) SetStatus(death, *status_);
  if (status_ && death.signal != SIGKILL) death.out_of_memory = false;
  return death;
}

void DeathWatch::Check() {
  if (dying()) return;
  if (handle_.known() ? handle_.Ended() : !segment_->WriterLives()) BeginDying(RealTime());
}

void DeathWatch::Poll() {
  if (oom_) oom_->Poll(os::Clock::now());
  if (handle_.pidfd() < 0 && !segment_->WriterLives()) Check();
}

void DeathWatch::NoteStatus(int wait_status) {
  if (!status_) status_ = wait_status;
  Check();
}

void DeathWatch::BeginDying(model::TimeNs time) {
  dying_ = true;
  // Only hang-ups come in the order of the deaths, and an adopted process has no connection.
  death_ = {.time = time, .order = segment_->adopted ? 0 : ++deaths_seen};
  dying_since_ = os::Clock::now();
  if (!status_) status_ = handle_.WaitStatus();
  const bool maybe_killed = !status_ || (WIFSIGNALED(*status_) && WTERMSIG(*status_) == SIGKILL);
  death_.out_of_memory = maybe_killed && oom_ && oom_->TakeKill(dying_since_);
}

std::optional<model::Death> DeathWatch::TryConclude() {
  if (!dying()) return std::nullopt;
  const bool overdue = os::Clock::now() > dying_since_ + kTimeout;
  if (handle_.known() && !handle_.Ended()) {
    if (!overdue) return std::nullopt;
    if (segment_->WriterLives()) {  // Only its main thread has left.
      dying_ = false;
      death_ = {};
      return std::nullopt;
    }
  }
  if (!status_) {
    const bool last_chance = overdue || !handle_.known() || handle_.Reaped();
    status_ = handle_.WaitStatus();
    if (!status_ && !last_chance) return std::nullopt;
  }
  return SoFar();
}

}  // namespace uctrace::daemon
