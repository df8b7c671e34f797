#include "jobs/site/listing.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <span>

#include "config/settings.h"
#include "jobs/local/daemons.h"
#include "jobs/nodes/job_search.h"
#include "jobs/observer.h"
#include "jobs/site/rows.h"
#include "os/credentials.h"

namespace uctrace::jobs {
namespace {

// The nodes' clocks differ, and so do the starts of their ranks.
constexpr model::DurationNs kSlack = 60 * config::kSecond;

// What says most of the whole job.
auto Weight(const ListedJob& part) {
  const model::JobRow& row = part.row;
  return std::tuple(row.whole && !row.running, !row.headline.empty(), row.failed, row.ranks);
}

ListedJob Joined(std::span<ListedJob> parts) {
  ListedJob job = *std::ranges::max_element(parts, {}, Weight);
  model::JobRow& row = job.row;
  std::set<std::string> hosts;
  std::map<std::string, int32_t> ranks_by_host;
  bool ended_well = true;
  for (ListedJob& part : parts) {
    const model::JobRow& own = part.row;
    const std::vector<std::string> names = HostsIn(own.hosts);
    hosts.insert(names.begin(), names.end());
    if (names.size() == 1) ranks_by_host[own.hosts] = std::max(ranks_by_host[own.hosts], own.ranks);
    row.start_time = std::min(row.start_time, own.start_time);
    row.end_time = std::max(row.end_time, own.end_time);
    row.cores_per_rank = std::max(row.cores_per_rank, own.cores_per_rank);
    row.ranks = std::max(row.ranks, own.ranks);
    if (row.user.empty()) row.user = own.user;
    ended_well &= !own.failed && !own.running && !own.verdict.empty();
    if (!part.entry) continue;
    job.entry = part.entry;
    row.id = own.id;
    row.running = own.running;
    if (own.running || own.ranks >= row.ranks) row.ending = own.ending;
  }
  row.hosts = HostListOf(hosts);
  int64_t ranks = 0;
  for (const auto& [host, count] : ranks_by_host) ranks += count;
  row.ranks = std::max(row.ranks, static_cast<int32_t>(std::min<int64_t>(ranks, row.world_size)));
  if (ended_well && row.ranks >= row.world_size) {
    row.whole = true;
    row.verdict = model::kHealthy;
  }
  if (row.running && !row.failed) row.verdict.clear();
  return job;
}

void AddRows(model::JobRows rows, std::vector<ListedJob>& parts) {
  for (model::JobRow& row : rows) parts.push_back({std::move(row)});
}

Result<store::Catalog> AskNodes(const Query& query, const model::JobFilter& filter, bool with_dumps,
                                std::vector<ListedJob>& parts) {
  const Result<std::unique_ptr<Cluster>> opened = Cluster::OpenFor(query.nodes, "");
  if (!opened) return opened.error();
  Cluster& cluster = **opened;
  Result<store::Catalog> catalog = store::Catalog{};
  if (with_dumps || !query.id.empty()) {
    catalog = ListJobs(cluster, query.id, {});
    if (!catalog) return catalog;
  } else {
    LiveJobs live;
    live.Add(cluster.ListProcesses());
    catalog = live.catalog();
  }
  std::mutex mutex;
  cluster.Ask("Asking", [&](Node& node) {
    Result<model::JobRows> rows = node.client().ListHistory(filter);
    if (!rows) node.Complain("no history of jobs: " + rows.error().message);
    const std::lock_guard lock(mutex);
    if (rows) AddRows(std::move(*rows), parts);
    return Ok{};
  });
  catalog->problems = cluster.Problems();
  if (cluster.CountAnswering() > 0) return catalog;
  NoteProblems(catalog->problems);
  return Error{"no node has answered"};
}

Result<store::Catalog> AskHere(const Query& query, const model::JobFilter& filter,
                               std::vector<ListedJob>& parts) {
  Result<store::Catalog> catalog = List(query);
  if (!catalog || !query.path.empty()) return catalog;
  const std::string address = NodeDaemonAddress();
  Result<model::JobRows> rows = DaemonClient(address).ListHistory(filter);
  if (rows) AddRows(std::move(*rows), parts);
  if (!rows && rows.error().code != ErrorCode::kGone) {
    catalog->problems.push_back({address, "no history of jobs: " + rows.error().message});
  }
  return catalog;
}

// What the parts have left open, its dumps may settle.
void Settle(ListedJob& job, bool dumps_are_here) {
  model::JobRow& row = job.row;
  if (!job.entry) {
    if (std::exchange(row.running, false)) row.ending = "no end recorded";
  } else if (dumps_are_here && !row.running && !row.whole) {
    model::JobRow judged = JudgedRowOf(*job.entry);
    judged.user = row.user;
    if (Weight({judged}) >= Weight(job)) row = std::move(judged);
  }
}

}  // namespace

std::vector<ListedJob> Merged(std::vector<ListedJob> parts) {
  std::ranges::sort(parts, {}, [](const ListedJob& part) {
    return std::tie(part.row.key, part.row.uid, part.row.start_time);
  });
  std::vector<ListedJob> jobs;
  for (auto first = parts.begin(), next = first; first != parts.end(); first = next) {
    bool has_entry = first->entry != nullptr;
    model::TimeNs end = first->row.end_time;
    // Two entries are two launches.
    for (++next; next != parts.end() && next->row.key == first->row.key &&
                 next->row.uid == first->row.uid && next->row.start_time <= end + kSlack &&
                 !(has_entry && next->entry);
         ++next) {
      has_entry |= next->entry != nullptr;
      end = std::max(end, next->row.end_time);
    }
    jobs.push_back(next == first + 1 ? std::move(*first) : Joined({first, next}));
  }
  std::ranges::stable_sort(jobs, {}, [](const ListedJob& job) { return job.row.start_time; });
  return jobs;
}

Result<Listing> ListWithRows(Query query, const model::JobFilter& filter, bool with_dumps) {
  query.since = filter.since;
  const Result<Query> resolved = Resolved(std::move(query));
  if (!resolved) return resolved.error();
  if (resolved->nodes.has_nodes() && !resolved->path.empty()) {
    return Error{"give PATH or --nodes, not both", ErrorCode::kInvalid};
  }
  std::vector<ListedJob> parts;
  Result<store::Catalog> catalog = resolved->nodes.has_nodes()
                                       ? AskNodes(*resolved, filter, with_dumps, parts)
                                       : AskHere(*resolved, filter, parts);
  if (!catalog) return catalog.error();
  if (!resolved->id.empty()) {
    const Result<const store::JobEntry*> chosen = store::FindJob(*catalog, resolved->id);
    if (!chosen) NoteProblems(catalog->problems);
    if (!chosen) return chosen.error();
    catalog->jobs = {**chosen};
  }
  for (store::JobEntry& entry : catalog->jobs) {
    model::JobRow row = JobRowOf(entry);
    parts.push_back({std::move(row), std::make_shared<store::JobEntry>(std::move(entry))});
  }
  Listing listing{Merged(std::move(parts)), std::move(catalog->problems), !resolved->id.empty()};
  std::map<uint32_t, std::string> names;
  const auto is_here = [](const store::DumpEntry& dump) {
    return dump.live || dump.directory.is_absolute();
  };
  for (ListedJob& job : listing.jobs) {
    if (job.row.user.empty()) {
      std::string& name = names[job.row.uid];
      if (name.empty()) name = os::EntryOfUser(job.row.uid).name;
      job.row.user = name;
    }
    // Dumps are read only for a job that may yet be admitted.
    if (!model::JobFilter{.since = filter.since, .user = filter.user}.Admits(job.row)) continue;
    Settle(job, job.entry &&
                    (!resolved->path.empty() || std::ranges::all_of(job.entry->dumps, is_here)));
  }
  std::erase_if(listing.jobs, [&](const ListedJob& job) {
    return !filter.Admits(job.row) || (!resolved->id.empty() && !job.entry);
  });
  return listing;
}

}  // namespace uctrace::jobs
