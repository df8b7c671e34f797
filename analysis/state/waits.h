// Who waits for whom, and who can never go on.
#pragma once

#include <vector>

#include "analysis/state/needs.h"

namespace uctrace::analysis {

// One thread's wait.
struct Wait {
  Operation call;  // The call that it is inside, or the poll that it repeats most.
  bool polling = false;
  bool any_of = false;         // One of its needs would release it.
  bool vague = false;          // It is not known which of its needs are real.
  bool whole = true;           // Else it waits for more than the tables hold.
  std::vector<Need> needs;     // Without those that are met.
  std::vector<Operation> met;  // Its other operations, which no rank holds up.
};

// Each list of processes is in ascending order.
struct Waits {
  std::vector<std::vector<Wait>> of;  // By process.
  // On a cycle that nobody outside it can release.
  std::vector<ProcessIndex> deadlocked;
  // If there are none of those: on such a cycle, unless a thread outside MPI or the work between
  // two polls breaks it.
  std::vector<ProcessIndex> suspected;
  // Outside MPI, stopped or finalized, and needed by ranks that have waited too long.
  std::vector<ProcessIndex> absent;
  std::vector<ProcessIndex> kept_waiting;  // By those.
};

Waits FindWaits(const model::Job& job, const Roster& roster, const CommIndex& comms,
                const MessageMatcher& matcher, const std::vector<Activity>& activities);

}  // namespace uctrace::analysis
