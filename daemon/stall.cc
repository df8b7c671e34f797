#include "daemon/stall.h"

#include <algorithm>

namespace uctrace::daemon {
namespace {

constexpr model::DurationNs kShortestInterval = 10'000'000;
constexpr model::DurationNs kLongestInterval = 1'000'000'000;
constexpr int kSamplesPerTimeout = 10;

}  // namespace

model::DurationNs SampleInterval(model::DurationNs stall_timeout) {
  if (stall_timeout == 0) return kLongestInterval;
  return std::clamp(stall_timeout / kSamplesPerTimeout, kShortestInterval, kLongestInterval);
}

void Progress::Add(const Activity& activity, model::TimeNs now, model::DurationNs elapsed) {
  // A long gap means that the daemon was suspended, and most likely the job with it.
  elapsed = std::min(elapsed, 3 * SampleInterval(timeout_));
  const bool progressed = last_progress_ == 0 || activity.records != last_.records;
  const bool called = activity.calls != last_.calls;
  silent_ = progressed || called ? 0 : silent_ + elapsed;
  const bool was_waiting = last_.inside || last_.poll_run;
  waited_ = was_waiting && !progressed ? waited_ + elapsed : 0;
  if (progressed) last_progress_ = now;
  if (progressed || (called && !was_waiting)) captured_ = false;
  // A rank that polled and went on to compute has an open poll run too.
  waiting_ = activity.inside || (activity.poll_run && called);
  last_ = activity;
}

bool BeginsStall(std::span<Progress* const> job) {
  bool waited = false;
  bool all_silent = true;
  bool moved = false;
  for (const Progress* process : job) {
    if (!process->last_.in_mpi) continue;
    const bool on = process->timeout_ > 0;
    waited |=
        on && !process->captured_ && process->waiting_ && process->waited_ >= process->timeout_;
    all_silent &= on && process->silent_ >= process->timeout_;
    moved |= !process->captured_;
  }
  if (!waited && !(all_silent && moved)) return false;
  for (Progress* process : job) process->captured_ = true;
  return true;
}

}  // namespace uctrace::daemon
