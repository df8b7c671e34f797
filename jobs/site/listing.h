// All the jobs that can be told of: by their dumps, and by the rows that nodes keep.
#pragma once

#include <memory>
#include <vector>

#include "jobs/jobs.h"
#include "model/job_row.h"

namespace uctrace::jobs {

struct ListedJob {
  model::JobRow row;                             // Its verdict is empty if there is none yet.
  std::shared_ptr<const store::JobEntry> entry;  // Null if none of its dumps was seen.
};

struct Listing {
  std::vector<ListedJob> jobs;  // Oldest first.
  std::vector<model::Problem> problems;
  bool by_id = false;  // The query has named its one job.
};

// A path has no rows, so its jobs are judged by their dumps. Nodes are asked for their dumps only
// `with_dumps`. A query's id selects one job.
Result<Listing> ListWithRows(Query query, const model::JobFilter& filter, bool with_dumps);

// Makes one of each job's parts, oldest first.
std::vector<ListedJob> Merged(std::vector<ListedJob> parts);

}  // namespace uctrace::jobs
