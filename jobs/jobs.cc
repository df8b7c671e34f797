#include "jobs/jobs.h"

#include <set>

#include "jobs/local/this_node.h"
#include "jobs/nodes/job_search.h"
#include "jobs/nodes/remote_job.h"
#include "jobs/observer.h"

namespace uctrace::jobs {
namespace {

// Nothing that the nodes have could change the answer. "4711" may have a later step than is here.
bool IsEnough(const store::Catalog& catalog, const std::string& id) {
  const Result<const store::JobEntry*> found = store::FindJob(catalog, id);
  if (!found) return false;
  const store::JobEntry& job = **found;
  if (job.dumps.front().job_name.empty()) return true;  // Its digest only looks like Slurm's ids.
  std::set<int32_t> ended;
  for (const store::DumpEntry& dump : job.dumps) {
    if (dump.death && !dump.live && dump.mpi_phase != MpiPhase::kNotStarted)
      ended.insert(dump.rank);
  }
  return job.id == id && job.world_size > 0 && std::ssize(ended) >= job.world_size;
}

// Null if this node is to answer alone.
Result<std::unique_ptr<Cluster>> NodesToAsk(const Query& query, const store::Catalog& here) {
  if (query.nodes.has_nodes() && !query.path.empty()) {
    return Error{"give PATH or --nodes, not both", ErrorCode::kInvalid};
  }
  if (!query.path.empty() || IsEnough(here, query.id)) return std::unique_ptr<Cluster>();
  return Cluster::OpenFor(query.nodes, query.id);
}

}  // namespace

Result<store::Catalog> List(const Query& query) {
  Result<store::Catalog> here = query.nodes.has_nodes() ? store::Catalog{} : ListHere(query.path);
  const store::Catalog none;
  const Result<std::unique_ptr<Cluster>> cluster = NodesToAsk(query, here ? *here : none);
  if (!cluster) return cluster.error();
  return *cluster ? ListJobs(**cluster, query.id, here ? *here : none) : std::move(here);
}

Result<LoadedJob> Load(const Query& query, Needs needs) {
  Result<FreshCatalog> here =
      query.nodes.has_nodes() ? FreshCatalog{} : DumpAndListHere(query.path, query.id);
  const store::Catalog none;
  const store::Catalog& catalog = here ? here->catalog : none;
  const Result<std::unique_ptr<Cluster>> cluster = NodesToAsk(query, catalog);
  if (!cluster) return cluster.error();
  if (*cluster) return LoadFromNodes(**cluster, query.id, catalog, needs);
  return here ? LoadHere(query, std::move(*here), needs) : here.error();
}

}  // namespace uctrace::jobs
