// What a job's record lacks. Every answer about the job should state it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// The processes that annotated, had not called MPI_Init, and are ranks all the same: they run a
// rank's program, and no other process has their number.
std::vector<ProcessIndex> RanksBeforeMpi(const model::Job& job);

// Those that ended before MPI_Init, without the tools that a rank's script has run with success.
std::vector<ProcessIndex> RanksThatEndedEarly(const model::Job& job);

// Runs of ranks, each with stride 1, that have no readable dump.
std::vector<model::RankRange> MissingRanks(const model::Job& job);

// One thing that holds for a group of processes.
struct Caveat {
  std::string_view kind;  // "layer", "warning" or "loss".
  std::string message;
  std::vector<ProcessIndex> processes;
};

// Overwritten records are not among them: they are normal, and matter only to a timeline.
std::vector<Caveat> FindCaveats(const model::Job& job);

}  // namespace uctrace::analysis
