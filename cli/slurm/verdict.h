// The epilog's work on a job's first node, as the job's owner.
#pragma once

#include <string>

#include "model/result.h"

namespace uctrace::cli {

struct EndedJob {
  std::string number;  // SLURM_JOB_ID.
  std::string nodes;   // A host list.
  std::string node;    // Slurm's name for this one.
};

// Notes the nodes of a job that was recorded. If it failed, saves what `diagnose` says, and appends
// that to the job's standard error.
Status GiveVerdict(const EndedJob& job);

}  // namespace uctrace::cli
