#include "jobs/local/this_node.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "config/variables.h"
#include "jobs/local/live_jobs.h"
#include "jobs/node_settings.h"
#include "jobs/observer.h"
#include "model/text.h"
#include "store/listing.h"
#include "store/write/empty_run.h"
#include "store/write/spill.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

Result<store::Catalog> ScanWorkPaths(std::vector<fs::path> paths, model::TimeNs since) {
  const Result<fs::path> own = config::OwnWorkPath();
  if (!own && paths.empty()) return own.error();
  if (own) paths.insert(paths.begin(), *own);
  paths.push_back(OwnNodeWorkPath());
  std::set<fs::path> seen;
  std::erase_if(paths, [&](const fs::path& path) { return !seen.insert(path).second; });
  // It is no error that nothing has been recorded yet, or that a daemon's folder is closed.
  std::erase_if(paths, [&](const fs::path& path) {
    std::error_code error;
    return !fs::exists(path, error) && (!error || !own || path != *own);
  });
  return paths.empty() ? store::Catalog{} : store::Scan(paths, since);
}

std::vector<store::DumpEntry> DumpsOf(const store::Catalog& catalog) {
  std::vector<store::DumpEntry> dumps;
  for (const store::JobEntry& job : catalog.jobs) {
    dumps.insert(dumps.end(), job.dumps.begin(), job.dumps.end());
  }
  return dumps;
}

// Those that were meant for `path`, or without one all.
std::vector<store::DumpEntry> SpilledDumps(const fs::path& path) {
  const fs::path spill = store::SpillPath(geteuid());
  if (!store::IsOwnDirectory(spill)) return {};
  const Result<store::Catalog> catalog = store::Scan({spill});
  std::vector<store::DumpEntry> dumps = DumpsOf(catalog ? *catalog : store::Catalog{});
  std::erase_if(dumps, [&](const store::DumpEntry& dump) {
    return !path.empty() && !IsSameWorkPath(dump.work_path, path);
  });
  return dumps;
}

Result<store::Catalog> ScanWith(const Query& query, const LiveJobs& live,
                                std::vector<fs::path> written_to = {}) {
  const fs::path path = query.path;
  std::ranges::move(live.WorkPaths(), std::back_inserter(written_to));
  Result<store::Catalog> catalog = path.empty() ? ScanWorkPaths(std::move(written_to), query.since)
                                                : store::Scan({path}, query.since);
  std::vector<store::DumpEntry> more = SpilledDumps(path);
  std::ranges::move(DumpsOf(live.catalog()), std::back_inserter(more));
  if (more.empty()) return catalog;
  if (!catalog) catalog = store::Catalog{};  // The work path may never have been made.
  std::ranges::move(DumpsOf(*catalog), std::back_inserter(more));
  catalog->jobs = store::GroupIntoJobs(std::move(more));
  return catalog;
}

// Returns the work paths that the dumps went to.
std::vector<fs::path> DumpAfresh(const std::vector<LiveProcess>& processes, bool singly) {
  const model::Reports reports = DumpProcesses(processes, singly, {});
  NoteTrouble(reports);
  std::set<fs::path> work_paths;
  for (const model::Report& report : reports) {
    if (!report.directory.empty()) work_paths.insert(report.work_path);
  }
  return {work_paths.begin(), work_paths.end()};
}

// A launcher's clean-up kills each `run` inside it, and so may end before the last dumps are
// written. This waits for those that a daemon is at.
LiveJobs FindLive(const fs::path& path) {
  LiveJobs live = LiveJobs::Find(path);
  std::vector<LiveProcess> ending = live.processes();
  std::erase_if(
      ending, [](const LiveProcess& process) { return !process.watched || !process.report.death; });
  if (path.empty() || ending.empty()) return live;
  DumpAfresh(ending, /*singly=*/true);
  return LiveJobs::Find(path);
}

void NoteLaterEmptyRun(const Query& query, const store::JobEntry& newest) {
  const Result<fs::path> work_path = query.path.empty() ? DefaultWorkPath() : fs::path(query.path);
  if (const model::TimeNs start = work_path ? store::LastEmptyRun(*work_path) : 0;
      start > newest.start_time) {
    Note("the latest `run`, of " + model::TimeText(start) +
         ", left no record: this is an earlier job");
  }
}

}  // namespace

Result<store::Catalog> ListHere(const Query& query) {
  return ScanWith(query, FindLive(query.path));
}

Result<FreshCatalog> DumpAndListHere(const Query& query) {
  const std::string& id = query.id;
  LiveJobs live = FindLive(query.path);
  if (query.path.empty() && id.empty())
    live.KeepOnly(geteuid());  // Root must name another user's job.
  Result<store::Catalog> catalog = ScanWith(query, live);
  if (!catalog) return catalog.error();
  const Result<const store::JobEntry*> found = store::FindJob(*catalog, id);
  const std::vector<LiveProcess> processes =
      found ? live.ProcessesOf(**found) : std::vector<LiveProcess>();
  if (processes.empty()) return FreshCatalog{std::move(*catalog), id};
  const std::string chosen = (*found)->id;
  catalog = ScanWith(query, live, DumpAfresh(processes, /*singly=*/false));
  if (!catalog) return catalog.error();
  return FreshCatalog{std::move(*catalog), chosen};
}

Result<LoadedJob> LoadHere(const Query& query, FreshCatalog fresh, Needs needs) {
  store::Catalog& catalog = fresh.catalog;
  const auto found = store::FindJob(catalog, fresh.id);
  if (!found) {
    NoteProblems(catalog.problems);
    if (!catalog.jobs.empty()) return found.error();
    const Result<fs::path> looked_in =
        query.path.empty() ? DefaultWorkPath() : fs::path(query.path);
    return looked_in ? Error{"no readable job in " + looked_in->native()} : looked_in.error();
  }
  store::JobEntry& entry = catalog.jobs[*found - catalog.jobs.data()];
  if (query.id.empty()) NoteLaterEmptyRun(query, entry);
  if (std::ranges::all_of(entry.dumps, &store::DumpEntry::live)) {
    return Error{"job " + entry.id + " has no dump yet"};
  }
  auto job = store::LoadJob(entry, {.earlier = needs.earlier, .all_modules = needs.all_modules});
  if (!job) return job.error();
  // A path keeps each of its parts, which adds up in a large job.
  for (store::DumpEntry& dump : entry.dumps) {
    if (!needs.records) fs::path().swap(dump.directory);
  }
  job->problems.insert(job->problems.end(), catalog.problems.begin(), catalog.problems.end());
  return LoadedJob{std::move(entry), std::move(*job),
                   query.id.empty() ? catalog.jobs.size() - 1 : 0};
}

}  // namespace uctrace::jobs
