// How each process ended, and which end came first.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/clocks/clocks.h"
#include "analysis/state/roster.h"
#include "model/job.h"

namespace uctrace::analysis {

enum class EndKind : uint8_t {
  kAlive,
  kFinished,  // It exited after MPI_Finalize, or is no MPI program, with any code.
  kError,
  kCrash,
  kAbort,  // MPI_Abort.
  kExit,
  kKilled,  // Signalled from outside, whatever its handlers did next.
};

struct End {
  EndKind kind = EndKind::kAlive;
  model::TimeNs time = 0;  // When it began to end, on the job's clock; 0 if unknown.
  const model::Failure* failure = nullptr;  // Of kError; null unless MPI was running.
  int32_t signal = 0;                       // Of kKilled; 0 if unknown.
};

struct Ends {
  std::vector<End> of;  // By process.
  // The first abnormal end. What followed it is the launcher's clean-up.
  std::optional<ProcessIndex> first;
  // Ends on other hosts that may have come before it, for all that the clocks show.
  std::vector<ProcessIndex> rivals;
  // Ranks whose record stops while they lived, before the first end on another host.
  std::vector<ProcessIndex> out_of_sight;
  // `first` had lost a peer, and the record lacks ranks whose end may have been the cause.
  bool follows_an_unseen_end = false;
  // The instant at which the job is judged; 0 if nothing ended it, or the time is unknown.
  model::TimeNs moment = 0;

  // `first`, if its end is of this kind and may be the cause.
  std::optional<ProcessIndex> FirstIf(EndKind kind) const {
    return first && of[*first].kind == kind && !follows_an_unseen_end ? first : std::nullopt;
  }
};

Ends FindEnds(const model::Job& job, const Roster& roster, const Clocks& clocks);

// Also when the daemon could not learn it, but the agent saw exit() run.
std::optional<int32_t> ExitCodeOf(const model::Process& process);

// The MPI call that the process's only thread in MPI was inside as it exited: then it was not
// that thread's own code that made it exit. Null if there is none.
const model::Event* CallAtExit(const model::Process& process);

// Whether it got a signal from which its handler never returned, and lived on for a while.
bool IsStuckInHandler(const model::Process& process);

// Whether it was launched as a rank, and is on record only because it ended before MPI_Init.
bool EndedBeforeInit(const model::Process& process);

const model::Thread* FindThread(const model::Process& process, int32_t tid);

}  // namespace uctrace::analysis
