// The processes that one launch started.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/process.h"

namespace uctrace::model {

// A dump, or part of one, that could not be read.
struct Problem {
  std::string path;
  std::string message;
  int32_t rank = -1;  // If known.
};

struct Job {
  std::string id;
  int32_t world_size = 0;  // 0 if it is not an MPI job.
  // The newest readable dump of each process, by rank, then by host and pid. Ranks may be missing.
  std::vector<Process> processes;
  // If asked for, beside each process: the stacks and modules of its newest earlier dump with any.
  // A rank that was killed in a stall has all its stacks only there. If the rank moved for an
  // instant before it died, that dump's tables are there too.
  std::vector<std::optional<Process>> earlier;
  std::vector<Problem> problems;
  std::vector<std::string> silent_hosts;  // They were asked for it in vain, and others answered.
};

}  // namespace uctrace::model
