// When a job has stalled, judged from samples of its local processes. No I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/event.h"

namespace uctrace::daemon {

struct Activity {
  // From the start of MPI_Init to the end of MPI_Finalize, or from the start of UCX without MPI.
  bool in_mpi = false;
  // Records ever written at any layer. Calls that return and UCT operations raise it; fruitless
  // polls, refused sends and loops that only post and cancel receives do not.
  uint64_t records = 0;
  uint64_t calls = 0;     // Changes with each call that is entered, polls included.
  bool inside = false;    // A thread is inside a call.
  bool poll_run = false;  // A thread's last call was a fruitless poll.
  bool starting = false;  // It is inside MPI_Init.
};

// How often a process with this timeout is sampled.
model::DurationNs SampleInterval(model::DurationNs stall_timeout);

class Progress {
 public:
  explicit Progress(model::DurationNs stall_timeout) : timeout_(stall_timeout) {}

  // `elapsed` is the time since the previous sample.
  void Add(const Activity& activity, model::TimeNs now, model::DurationNs elapsed);

  model::DurationNs timeout() const { return timeout_; }
  void set_timeout(model::DurationNs timeout) { timeout_ = timeout; }
  model::TimeNs last_progress() const { return last_progress_; }
  // Its job's stall has been dumped, and it has done nothing since.
  bool captured() const { return captured_; }

  // It has not moved for long, by its own past: for 2 s, and three times its longest pause so far.
  // It says so up to a sample early, since it cannot know when in an interval the pause began.
  bool IsOverdue() const;
  bool waiting() const { return waiting_; }
  model::DurationNs still() const { return still_; }

  // Its stacks are being taken. Until it moves, they stay true.
  void NoteStacks();
  bool has_stacks() const { return stacks_at_.has_value(); }
  // The last sample before it moved on from those stacks; 0 if that is long past, or never was.
  model::TimeNs stood_until() const { return stood_until_; }

  // Those whose stacks should be taken into memory now: each that is overdue, once, and with an
  // overdue wait all that stand still, again whenever that wait has grown eightfold.
  friend std::vector<size_t> NeedStacks(std::span<Progress* const> job);

  // True once per episode: a process that has moved since the last capture has waited for its
  // timeout, or none has called MPI for that long. All of them then count as captured.
  friend bool BeginsStall(std::span<Progress* const> job);

 private:
  model::DurationNs timeout_;
  Activity last_;
  model::TimeNs last_progress_ = 0;
  model::DurationNs waited_ = 0;  // In a call or a polling loop, without progress.
  model::DurationNs silent_ = 0;  // Since it last entered a call or made progress.
  model::DurationNs still_ = 0;   // Since it last moved, waiting or not.
  model::DurationNs longest_still_ = 0;
  std::optional<model::DurationNs> stacks_at_;  // What `still_` was.
  model::TimeNs stood_until_ = 0;
  bool waiting_ = false;  // At the last sample it was inside a call, or had polled again.
  bool captured_ = false;
};

bool BeginsStall(std::span<Progress* const> job);
std::vector<size_t> NeedStacks(std::span<Progress* const> job);

}  // namespace uctrace::daemon
