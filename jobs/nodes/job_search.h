// Finding a job's dumps on many nodes.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "jobs/nodes/cluster.h"

namespace uctrace::jobs {

// A node's word that it has a dump.
struct Offer {
  size_t node = 0;
  std::string id;
  uint64_t bytes = 0;
};

// By "<trace directory>/<event directory>", which is the `directory` of a node's DumpEntry. With a
// shared work path, several nodes may offer one dump.
using Offers = std::map<std::string, std::vector<Offer>>;

struct FoundJobs {
  std::vector<store::JobEntry>
      jobs;  // As from ChooseJobs; with entries for their living processes.
  Offers offers;
  // The living processes that have just been dumped, by pid and start.
  std::set<std::pair<int32_t, model::TimeNs>> fresh;
};

enum class Steps : uint8_t { kOne, kAll };

// As store::FindJob. With kAll, "4711" stands for all steps of that job, FindJob's choice first.
Result<std::vector<store::JobEntry>> ChooseJobs(store::Catalog catalog, const std::string& id,
                                                Steps steps);

// The jobs on the nodes that `id` may mean, or all, together with those of `local`.
Result<store::Catalog> ListJobs(Cluster& cluster, const std::string& id,
                                const store::Catalog& local);

// Chooses among the nodes' jobs and those of `local`, and has what still runs on the nodes dumped.
// The living processes in `local` must have been dumped already.
Result<FoundJobs> FindJobs(Cluster& cluster, const std::string& id, Steps steps,
                           const store::Catalog& local);

}  // namespace uctrace::jobs
