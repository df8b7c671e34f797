// What is asked of slurmctld about one job, as its owner. `number` is as in SLURM_JOB_ID.
#pragma once

#include <string>

#include "model/result.h"

namespace uctrace::jobs {

// The value of one line or word of `scontrol show job`; empty if it has none. Slurm is asked once.
std::string ShownField(const std::string& number, const std::string& name, const char* ends);

// Adds to the job's comment, which accounting stores under AccountingStoreFlags=job_comment.
Status AddToComment(const std::string& number, const std::string& text);

// `step` is "4711.0".
Status CancelStep(const std::string& step);

}  // namespace uctrace::jobs
