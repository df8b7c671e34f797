#include "daemon/death_watch.h"

#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "recorder/clock.h"

namespace uctrace::daemon {
namespace {

// For its last threads to go, and for its parent to reap it or to tell us the status.
constexpr std::chrono::seconds kPatience{2};

std::atomic<uint64_t> deaths_seen{0};

}  // namespace

model::TimeNs RealTime() { return static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME)); }

void SetStatus(model::Death& death, int wait_status) {
  if (WIFEXITED(wait_status)) death.exit_code = WEXITSTATUS(wait_status);
  if (WIFSIGNALED(wait_status)) death.signal = WTERMSIG(wait_status);
}

DeathWatch::DeathWatch(SharedSegment segment, os::ProcessHandle handle,
                       std::shared_ptr<OomCounter> oom)
    : segment_(std::move(segment)), handle_(std::move(handle)), oom_(std::move(oom)) {}

void DeathWatch::NoteHangUp(model::TimeNs time) {
  if (dying()) return;
  if (handle_.known() ? handle_.MainThreadEnding() : !segment_->WriterLives()) BeginDying(time);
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
  death_ = {.time = time, .order = ++deaths_seen};
  dying_since_ = os::Clock::now();
  if (!status_) status_ = handle_.WaitStatus();
  const bool maybe_killed = !status_ || (WIFSIGNALED(*status_) && WTERMSIG(*status_) == SIGKILL);
  death_.out_of_memory = maybe_killed && oom_ && oom_->TakeKill(dying_since_);
}

std::optional<model::Death> DeathWatch::TrySettle() {
  if (!dying()) return std::nullopt;
  const bool overdue = os::Clock::now() > dying_since_ + kPatience;
  if (handle_.known() && !handle_.Ended()) {
    if (!overdue) return std::nullopt;
    if (segment_->WriterLives()) {  // Only its main thread has left.
      death_ = {};
      return std::nullopt;
    }
  }
  if (!status_) {
    const bool last_chance = overdue || !handle_.known() || handle_.Reaped();
    status_ = handle_.WaitStatus();
    if (!status_ && !last_chance) return std::nullopt;
  }
  if (status_) SetStatus(death_, *status_);
  if (status_ && death_.signal != SIGKILL) death_.out_of_memory = false;
  return death_;
}

}  // namespace uctrace::daemon
