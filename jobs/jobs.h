// The one way to a job: on disk, in the segments of this node, or on other nodes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "jobs/nodes/access.h"
#include "model/job.h"
#include "store/store.h"

namespace uctrace::jobs {

struct Query {
  // Empty for the work paths that this user's dumps go to. It may also be a bundle, or a job's id
  // that names no file.
  std::string path;
  std::string id;  // Or a key. Empty for the newest job.
  // Named nodes are asked in place of this one. Without a path, so are those that Slurm names for
  // `id`, beside it.
  NodeOptions nodes;
  model::TimeNs since = 0;  // This node may pass over older dumps.
};

// The same query with a directory as its path, or none.
Result<Query> Resolved(Query query);

// Processes without a last dump are among the jobs' dumps, marked as `live`. Nothing is dumped.
Result<store::Catalog> List(const Query& query);

struct Needs {
  bool earlier = false;     // Job::earlier.
  bool records = false;     // The caller goes on to read the dumps' directories.
  bool all_modules = true;  // As in store::LoadOptions.
};

struct LoadedJob {
  store::JobEntry entry;
  model::Job job;
  size_t jobs_passed_over = 0;         // Older ones, if no id was given.
  std::shared_ptr<const void> copies;  // Keeps the dumps that came from other nodes.
};

// What still runs is dumped first. Nodes that fail become the job's problems, and so do directories
// that belong to no known job.
Result<LoadedJob> Load(const Query& query, Needs needs = {});

}  // namespace uctrace::jobs
