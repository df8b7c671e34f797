#include "jobs/nodes/remote_job.h"

#include <algorithm>

#include "jobs/nodes/transfer.h"
#include "jobs/observer.h"
#include "jobs/scoped_directory.h"
#include "model/text.h"
#include "store/catalog/tables_only.h"
#include "store/format/layout.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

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

// Each process's other dumps follow those that its tables need.
void AddOtherDumps(const store::JobEntry& entry, std::vector<store::History>& histories) {
  std::map<std::tuple<std::string, int32_t, model::TimeNs>, store::History*> by_process;
  for (store::History& one : histories) {
    by_process[{one[0]->host, one[0]->pid, one[0]->start_time}] = &one;
  }
  for (const store::DumpEntry& dump : entry.dumps) {
    const auto history = by_process.find({dump.host, dump.pid, dump.start_time});
    if (dump.live || history == by_process.end()) continue;
    if (std::ranges::count(*history->second, &dump) == 0) history->second->push_back(&dump);
  }
}

Result<LoadedJob> FetchAndLoad(Cluster& cluster, const FoundJobs& found, Needs needs) {
  const store::JobEntry& entry = found.jobs.front();
  std::vector<model::Problem> problems;
  std::vector<store::History> histories = store::DumpsForTables(entry);
  LeaveOutStale(found, histories, problems);
  if (needs.records) AddOtherDumps(entry, histories);
  std::vector<std::string> wanted;
  for (const store::History& history : histories) {
    for (const store::DumpEntry* dump : history) {
      if (found.offers.contains(dump->directory)) wanted.push_back(dump->directory);
    }
  }
  const auto place = std::make_shared<ScopedDirectory>();
  if (const Status made = place->Create(); !made) return made.error();
  const Transferred moved = Transfer(cluster, found.offers, wanted,
                                     {.work_path = place->path(), .only_tables = !needs.records});

  store::JobEntry stored = entry;
  stored.dumps.clear();
  std::map<std::string, std::string> origins;
  for (const store::History& history : histories) {
    for (const store::DumpEntry* dump : history) {
      const auto offers = found.offers.find(dump->directory);
      // An earlier dump must not stand in for a later one that did not come.
      if (offers != found.offers.end() && !moved.in_place.contains(offers->first)) break;
      fs::path& directory = stored.dumps.emplace_back(*dump).directory;
      if (offers == found.offers.end()) continue;
      directory = place->path() / store::kTracesFolder / offers->first;
      origins[directory] = cluster.node(offers->second[0].node).host().Text() + ":" + offers->first;
    }
  }
  if (stored.dumps.empty()) return Error{"no dump of job " + entry.id + " could be fetched"};
  Result<model::Job> job = needs.records ? store::LoadJob(stored, {.earlier = needs.earlier})
                                         : store::LoadTablesOnly(stored, needs.all_modules);
  if (!job) return job.error();
  for (model::Problem& problem : job->problems) {
    if (const auto origin = origins.find(problem.path); origin != origins.end()) {
      problem.path = origin->second;
    }
  }
  job->problems.insert(job->problems.begin(), problems.begin(), problems.end());
  if (!needs.records) return LoadedJob{entry, std::move(*job)};
  std::ranges::copy_if(entry.dumps, std::back_inserter(stored.dumps), &store::DumpEntry::live);
  return LoadedJob{std::move(stored), std::move(*job), 0, place};
}

}  // namespace

Result<LoadedJob> LoadFromNodes(Cluster& cluster, const std::string& id,
                                const store::Catalog& local, Needs needs) {
  const Result<FoundJobs> found = FindJobs(cluster, id, Steps::kOne, local);
  Result<LoadedJob> loaded = found ? FetchAndLoad(cluster, *found, needs) : found.error();
  const std::vector<model::Problem> of_nodes = cluster.Problems();
  if (!loaded) {
    NoteProblems(of_nodes);
    return loaded;
  }
  std::vector<model::Problem>& problems = loaded->job.problems;
  problems.insert(problems.begin(), of_nodes.begin(), of_nodes.end());
  problems.insert(problems.end(), local.problems.begin(), local.problems.end());
  // If a node failed in another way, the missing ranks may be there.
  std::vector<std::string>& silent = loaded->job.silent_hosts;
  for (size_t node = 0; node < cluster.size(); ++node) {
    if (cluster.node(node).silent()) silent.push_back(cluster.node(node).host().name);
  }
  const size_t answering = cluster.CountAnswering();
  if (answering == 0 || answering + silent.size() < cluster.size()) silent.clear();
  return loaded;
}

}  // namespace uctrace::jobs
