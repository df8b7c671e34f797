#include "jobs/jobs.h"

#include <set>

#include "jobs/local/bundle_file.h"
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
  return (job.id == id || job.key == id) && job.world_size > 0 &&
         std::ssize(ended) >= job.world_size;
}

// Null if this node is to answer alone.
Result<std::unique_ptr<Cluster>> NodesToAsk(const Query& query, const store::Catalog& here) {
  if (query.nodes.has_nodes() && !query.path.empty()) {
    return Error{"give PATH or --nodes, not both", ErrorCode::kInvalid};
  }
  if (!query.path.empty() || IsEnough(here, query.id)) return std::unique_ptr<Cluster>();
  return Cluster::OpenFor(query.nodes, query.id);
}

// A scheduler's number, one of Flux's ids, or the start of a digest.
bool LooksLikeAnId(std::string_view text) {
  if (text.empty() || text.find('/') != std::string_view::npos) return false;
  return std::isdigit(static_cast<unsigned char>(text.front())) != 0 ||
         text.starts_with("\u0192") ||
         (text.size() >= 4 &&
          text.find_first_not_of("0123456789abcdef-") == std::string_view::npos);
}

}  // namespace

Result<Query> Resolved(Query query) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(query.path, error);
  if (status.type() == std::filesystem::file_type::regular) {
    const Result<std::filesystem::path> unpacked = UnpackBundle(query.path);
    if (!unpacked) return unpacked.error();
    query.path = *unpacked;
  } else if (status.type() == std::filesystem::file_type::not_found && query.id.empty() &&
             LooksLikeAnId(query.path)) {
    std::swap(query.path, query.id);
  }
  return query;
}

Result<store::Catalog> List(const Query& typed) {
  const Result<Query> resolved = Resolved(typed);
  if (!resolved) return resolved.error();
  const Query& query = *resolved;
  Result<store::Catalog> here = query.nodes.has_nodes() ? store::Catalog{} : ListHere(query);
  const store::Catalog none;
  const Result<std::unique_ptr<Cluster>> cluster = NodesToAsk(query, here ? *here : none);
  if (!cluster) return cluster.error();
  return *cluster ? ListJobs(**cluster, query.id, here ? *here : none) : std::move(here);
}

Result<LoadedJob> Load(const Query& typed, Needs needs) {
  const Result<Query> resolved = Resolved(typed);
  if (!resolved) return resolved.error();
  const Query& query = *resolved;
  Result<FreshCatalog> here = query.nodes.has_nodes() ? FreshCatalog{} : DumpAndListHere(query);
  const store::Catalog none;
  const store::Catalog& catalog = here ? here->catalog : none;
  const Result<std::unique_ptr<Cluster>> cluster = NodesToAsk(query, catalog);
  if (!cluster) return cluster.error();
  if (*cluster) return LoadFromNodes(**cluster, query.id, catalog, needs);
  return here ? LoadHere(query, std::move(*here), needs) : here.error();
}

}  // namespace uctrace::jobs
