#include "daemon/watch/stall.h"

#include <algorithm>

namespace uctrace::daemon {
namespace {

constexpr model::DurationNs kShortestInterval = 10'000'000;
constexpr model::DurationNs kLongestInterval = 1'000'000'000;
constexpr int kSamplesPerTimeout = 10;
constexpr model::DurationNs kShortestOverdue = 2'000'000'000;
// From a scheduler's SIGCONT, which lets a stopped job move, to its last signal.
constexpr model::DurationNs kLongestLastMove = 5'000'000'000;
constexpr int kGrowthForNewStacks = 8;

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
  if (progressed || (called && !was_waiting)) {
    last_progress_ = now;
    captured_ = false;
    if (!last_.starting) longest_still_ = std::max(longest_still_, still_);
    still_ = 0;
    stacks_at_.reset();
  } else {
    still_ += elapsed;
  }
  if (stacks_at_) stood_until_ = now;
  if (now - stood_until_ > kLongestLastMove) stood_until_ = 0;
  // A rank that polled and went on to compute has an open poll run too.
  waiting_ = activity.inside || (activity.poll_run && called);
  last_ = activity;
}

bool Progress::IsOverdue() const {
  return last_.in_mpi && still_ > 0 &&
         still_ + SampleInterval(timeout_) * 3 / 2 >=
             std::max(kShortestOverdue, 3 * longest_still_);
}

void Progress::NoteStacks() {
  stacks_at_ = still_;
  stood_until_ = 0;
}

std::vector<size_t> NeedStacks(std::span<Progress* const> job) {
  const bool wait_is_news = std::ranges::any_of(job, [](const Progress* one) {
    return one->waiting_ && !one->captured_ && one->IsOverdue() &&
           (!one->stacks_at_ || one->still_ >= kGrowthForNewStacks * *one->stacks_at_);
  });
  std::vector<size_t> needy;
  for (size_t i = 0; i < job.size(); ++i) {
    const Progress& one = *job[i];
    if (one.timeout_ == 0 || one.captured_) continue;
    // Ranks notice one wait at different samples.
    const bool stale = !one.stacks_at_ || one.still_ >= kGrowthForNewStacks / 2 * *one.stacks_at_;
    if ((one.IsOverdue() && !one.stacks_at_) || (wait_is_news && one.still_ > 0 && stale)) {
      needy.push_back(i);
    }
  }
  return needy;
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
