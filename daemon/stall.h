// When a job has stalled, judged from samples of its local processes. No I/O.
#pragma once

#include <cstdint>
#include <span>

#include "model/event.h"

namespace uctrace::daemon {

struct Activity {
  bool in_mpi = false;  // From the start of MPI_Init to the end of MPI_Finalize.
  // Records ever written at any layer. Calls that return and UCT operations raise it; fruitless
  // polls and refused sends do not.
  uint64_t records = 0;
  uint64_t calls = 0;     // Changes with each call that is entered, polls included.
  bool inside = false;    // A thread is inside a call.
  bool poll_run = false;  // A thread's last call was a fruitless poll.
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

  // True once per episode: a process that has moved since the last capture has waited for its
  // timeout, or none has called MPI for that long. All of them then count as captured.
  friend bool BeginsStall(std::span<Progress* const> job);

 private:
  model::DurationNs timeout_;
  Activity last_;
  model::TimeNs last_progress_ = 0;
  model::DurationNs waited_ = 0;  // In a call or a polling loop, without progress.
  model::DurationNs silent_ = 0;  // Since it last entered a call or made progress.
  bool waiting_ = false;          // At the last sample it was inside a call, or had polled again.
  bool captured_ = false;
};

bool BeginsStall(std::span<Progress* const> job);

}  // namespace uctrace::daemon
