// Where a Slurm job runs or ran.
#pragma once

#include <optional>
#include <string>

#include "model/result.h"

namespace uctrace::jobs {

// Slurm's host list ("gpu[001-128]") of a job, a step or an array task, running or ended. None if
// `job` is no Slurm id, or this host has no Slurm commands.
std::optional<Result<std::string>> SlurmNodesOf(const std::string& job);

}  // namespace uctrace::jobs
