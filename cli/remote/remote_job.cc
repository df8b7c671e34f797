#include "cli/remote/remote_job.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "cli/caveat_report.h"
#include "cli/remote/transfer.h"
#include "model/text.h"
#include "os/spawn.h"
#include "store/layout.h"
#include "store/tables_only.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

// A directory that goes with this process, however that ends: a shell waits to remove it.
class ScopedDirectory {
 public:
  ScopedDirectory() = default;
  ScopedDirectory(const ScopedDirectory&) = delete;
  ScopedDirectory& operator=(const ScopedDirectory&) = delete;
  ~ScopedDirectory() {
    std::error_code ignored;
    if (!path_.empty()) fs::remove_all(path_, ignored);
    lifeline_.Reset();
    if (sweeper_ != 0) os::Reap(sweeper_, os::Clock::now());
  }

  Status Create() {
    const std::string_view variable = recorder::OwnVariable("TMPDIR");
    const fs::path parent = fs::absolute(variable.empty() ? "/tmp" : variable);
    std::string name = parent / "uctrace-tables.XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      return os::SystemError("cannot make a directory in " + parent.native() + " (TMPDIR)");
    }
    path_ = name;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return os::SystemError("cannot make a pipe");
    const os::ScopedFd watched(ends[0]);
    lifeline_.Reset(ends[1]);
    const Result<pid_t> sweeper = os::Spawn(
        {"/bin/sh", {"sh", "-c", R"(read -r _ <&3; exec rm -rf -- "$0")", name}, watched.get()});
    if (sweeper) sweeper_ = *sweeper;
    return Ok{};
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  os::ScopedFd lifeline_;
  pid_t sweeper_ = 0;
};

// Nothing that the nodes have could change the answer. "4711" may have a later step than is here.
bool IsEnough(const store::JobEntry& job, const std::string& id) {
  if (job.dumps.front().job_name.empty()) return true;  // Its digest only looks like Slurm's ids.
  std::set<int32_t> ended;
  for (const store::DumpEntry& dump : job.dumps) {
    if (dump.death && !dump.live && dump.mpi_phase != MpiPhase::kNotStarted)
      ended.insert(dump.rank);
  }
  return job.id == id && job.world_size > 0 && std::ssize(ended) >= job.world_size;
}

// Beside processes that have just been dumped, an old dump of another would show waits that may
// have ended long ago. Such a process must count as missing.
void LeaveOutStale(const FoundJobs& found, std::vector<store::History>& histories,
                   std::vector<model::Problem>& problems) {
  const auto is_fresh = [&](const store::History& history) {
    return found.fresh.contains({history[0]->pid, history[0]->start_time});
  };
  if (std::ranges::none_of(histories, is_fresh)) return;
  std::vector<int32_t> ranks;
  std::erase_if(histories, [&](const store::History& history) {
    if (history[0]->kind != model::DumpKind::kSchedule || is_fresh(history)) return false;
    if (history[0]->rank >= 0) ranks.push_back(history[0]->rank);
    return true;
  });
  if (ranks.empty()) return;
  problems.push_back({"", model::RanksText(ranks) +
                              ": left out, having only older dumps than the ranks that still run"});
}

Result<model::Job> FetchAndLoad(Cluster& cluster, const FoundJobs& found) {
  const store::JobEntry& entry = found.jobs.front();
  std::vector<model::Problem> problems;
  std::vector<store::History> histories = store::DumpsForTables(entry);
  LeaveOutStale(found, histories, problems);
  std::vector<std::string> wanted;
  for (const store::History& history : histories) {
    for (const store::DumpEntry* dump : history) {
      if (found.offers.contains(dump->directory)) wanted.push_back(dump->directory);
    }
  }
  ScopedDirectory place;
  if (const Status made = place.Create(); !made) return made.error();
  const Transferred moved =
      Transfer(cluster, found.offers, wanted, {.work_path = place.path(), .only_tables = true});

  store::JobEntry stored{.id = entry.id, .world_size = entry.world_size};
  std::map<std::string, std::string> origins;
  for (const store::History& history : histories) {
    for (const store::DumpEntry* dump : history) {
      const auto offers = found.offers.find(dump->directory);
      // An earlier dump must not stand in for a later one that did not come.
      if (offers != found.offers.end() && !moved.in_place.contains(offers->first)) break;
      fs::path& directory = stored.dumps.emplace_back(*dump).directory;
      if (offers == found.offers.end()) continue;
      directory = place.path() / store::kTracesFolder / offers->first;
      origins[directory] = cluster.node(offers->second[0].node).host().Text() + ":" + offers->first;
    }
  }
  if (stored.dumps.empty()) return Error{"no dump of job " + entry.id + " could be fetched"};
  Result<model::Job> job = store::LoadTablesOnly(stored);
  if (!job) return job;
  for (model::Problem& problem : job->problems) {
    if (const auto origin = origins.find(problem.path); origin != origins.end()) {
      problem.path = origin->second;
    }
  }
  job->problems.insert(job->problems.begin(), problems.begin(), problems.end());
  return job;
}

Result<SelectedJob> LoadFrom(Cluster& cluster, const std::string& id, const store::Catalog& local) {
  const Result<FoundJobs> found = FindJobs(cluster, id, Steps::kOne, local);
  Result<model::Job> job = found ? FetchAndLoad(cluster, *found) : found.error();
  const std::vector<model::Problem> of_nodes = cluster.Problems();
  if (!job) {
    NoteProblems(of_nodes);
    return job.error();
  }
  job->problems.insert(job->problems.begin(), of_nodes.begin(), of_nodes.end());
  job->problems.insert(job->problems.end(), local.problems.begin(), local.problems.end());
  return SelectedJob{found->jobs.front(), std::move(*job)};
}

}  // namespace

Result<SelectedJob> LoadWhereverItRan(const JobSelection& selection, const NodeOptions& nodes) {
  const std::string& id = selection.id();
  if (nodes.has_nodes()) {
    const Result<std::unique_ptr<Cluster>> cluster = Cluster::Open(nodes, *nodes.Hosts(id));
    return cluster ? LoadFrom(**cluster, id, {}) : cluster.error();
  }
  const Result<FreshCatalog> local = selection.ScanAfresh(Refresh::kAlsoAtPath);
  const auto load_local = [&] {
    return local ? selection.Load(*local, {.earlier = true}) : local.error();
  };
  const store::Catalog none;
  const store::Catalog& catalog = local ? local->catalog : none;
  const Result<const store::JobEntry*> here = store::FindJob(catalog, id);
  if (selection.has_path() || (here && IsEnough(**here, id))) return load_local();

  const Result<std::vector<Host>> hosts = nodes.Hosts(id);
  if (hosts && hosts->empty()) return load_local();
  const Result<std::unique_ptr<Cluster>> cluster =
      hosts ? Cluster::Open(nodes, *hosts) : hosts.error();
  if (cluster) return LoadFrom(**cluster, id, catalog);
  Note("cannot ask the job's nodes: " + cluster.error().message);
  return load_local();
}

}  // namespace uctrace::cli
