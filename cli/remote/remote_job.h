// Loading a job's tables from the nodes that it ran on.
#pragma once

#include "cli/job_selection.h"
#include "cli/remote/access.h"

namespace uctrace::cli {

// The job for `diagnose`: from the nodes of --nodes; or from those that Slurm names together with
// what is here; or else only from here. Nodes that fail become the job's problems.
Result<SelectedJob> LoadWhereverItRan(const JobSelection& selection, const NodeOptions& nodes);

}  // namespace uctrace::cli
