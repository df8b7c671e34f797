// What each process was doing at the moment at which the job is judged.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/clocks/clocks.h"
#include "analysis/state/ends.h"
#include "model/job.h"

namespace uctrace::analysis {

// No shorter wait is too long, whatever the job's past.
inline constexpr model::DurationNs kShortestTimeout = 2 * kSecond;

enum class Stance : uint8_t {
  kUnknown,  // Its record does not tell, so it may yet release anyone.
  kRunning,
  kWaiting,         // Inside a call, or in a loop that does nothing but poll.
  kUnclearPolling,  // It polls in vain, and may or may not work in between.
  kOutside,
  kFinalized,  // In or past MPI_Finalize.
};

// Of a waiting process in which any thread may call MPI: the threads that are outside it.
enum class OtherThreads : uint8_t {
  kNone,
  kUnseen,   // There may be some, and no stacks show what they do.
  kJoining,  // They only wait for the process's own threads.
  kOutside,
};

struct Activity {
  Stance stance = Stance::kUnknown;
  OtherThreads other_threads = OtherThreads::kNone;
  // On the job's clock: its last step forward, and the last instant that its state is known for.
  model::TimeNs since = 0;
  model::TimeNs until = 0;
  // A wait of this length is too long: by the job's own past, or else by the stall timeout.
  model::DurationNs timeout = 0;
  bool stopped = false;  // By SIGSTOP or a debugger.
  bool is_late = false;  // It came into this state only after the job's first death.
  std::vector<const model::Thread*> waiting;
  const model::Thread* newest = nullptr;  // The thread that was last in MPI.

  model::DurationNs Duration() const { return until - since; }

  // Long enough that a call which could have ended would have.
  bool HasLasted() const { return Duration() >= std::min(timeout / 2, kSecond); }

  // A stall is dumped as soon as one rank has waited out the timeout. The rest stop a little later.
  model::DurationNs StallThreshold() const { return timeout - timeout / 10; }
  bool IsStalled() const { return Duration() >= StallThreshold(); }

  // It drives no transfer that it has begun.
  bool IsAway() const { return stance == Stance::kOutside && HasLasted(); }
};

std::vector<Activity> FindActivities(const model::Job& job, const Roster& roster, const Ends& ends,
                                     const Clocks& clocks);

// The stacks of the application's threads that are not among `waiting`.
std::vector<const model::Stack*> StacksOutsideMpi(const model::Process& with_stacks,
                                                  const std::vector<const model::Thread*>& waiting);

}  // namespace uctrace::analysis
