// Loading a job from the nodes that it ran on.
#pragma once

#include "jobs/jobs.h"
#include "jobs/nodes/cluster.h"

namespace uctrace::jobs {

// Together with what `local` has of it. Records are fetched only if they are needed.
Result<LoadedJob> LoadFromNodes(Cluster& cluster, const std::string& id,
                                const store::Catalog& local, Needs needs);

}  // namespace uctrace::jobs
