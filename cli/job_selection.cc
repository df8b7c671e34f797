#include "cli/job_selection.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "cli/caveat_report.h"
#include "cli/live/live_jobs.h"
#include "cli/live/node_settings.h"
#include "recorder/settings.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

Result<store::Catalog> ScanWorkPaths(std::vector<fs::path> paths) {
  const Result<fs::path> own = recorder::OwnWorkPath();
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
  return paths.empty() ? store::Catalog{} : store::Scan(paths);
}

void AddLiveProcesses(const LiveJobs& live, store::Catalog& catalog) {
  if (live.catalog().jobs.empty()) return;
  std::vector<store::DumpEntry> dumps;
  for (const store::Catalog* source : {&std::as_const(catalog), &live.catalog()}) {
    for (const store::JobEntry& job : source->jobs) {
      dumps.insert(dumps.end(), job.dumps.begin(), job.dumps.end());
    }
  }
  catalog.jobs = store::GroupIntoJobs(std::move(dumps));
}

// Returns the work paths that the dumps went to.
std::vector<fs::path> DumpAfresh(const std::vector<LiveProcess>& processes) {
  const std::vector<proto::Report> reports = DumpProcesses(processes, /*singly=*/false, {});
  NoteTrouble(reports);
  std::set<fs::path> work_paths;
  for (const proto::Report& report : reports) {
    if (!report.directory().empty()) work_paths.insert(report.work_path());
  }
  return {work_paths.begin(), work_paths.end()};
}

// A launcher's clean-up kills each `run` inside it, and so may end before the last dumps are
// written.
void AwaitLastDumps(const fs::path& work_path) {
  std::vector<LiveProcess> ended = LiveJobs::FindAt(work_path).processes();
  std::erase_if(ended, [](const LiveProcess& process) { return !process.report.has_death(); });
  NoteTrouble(DumpProcesses(ended, /*singly=*/true, {}));
}

}  // namespace

void JobSelection::Declare(Options& options, const std::string& job_help) {
  options.Positional("PATH", IntoNonEmpty(path_),
                     "A work path or any directory below one (default: $UCTRACE_WORK_PATH,\n"
                     "else ~/uctrace; the node's work path; and the jobs that run here)");
  options.Value("--job", "ID", IntoNonEmpty(id_), job_help);
}

Result<store::Catalog> JobSelection::ScanWith(const LiveJobs& live,
                                              std::vector<fs::path> more) const {
  std::ranges::move(live.WorkPaths(), std::back_inserter(more));
  Result<store::Catalog> catalog =
      path_.empty() ? ScanWorkPaths(std::move(more)) : store::Scan({path_});
  if (catalog) AddLiveProcesses(live, *catalog);
  return catalog;
}

Result<store::Catalog> JobSelection::Scan() const {
  if (path_.empty()) return ScanWith(LiveJobs::Find());
  AwaitLastDumps(path_);
  return ScanWith({});
}

Result<SelectedJob> JobSelection::Load(const store::LoadOptions& options, Refresh refresh) const {
  const Result<FreshCatalog> fresh = ScanAfresh(refresh);
  return fresh ? Load(*fresh, options) : fresh.error();
}

Result<FreshCatalog> JobSelection::ScanAfresh(Refresh refresh) const {
  LiveJobs live;
  if (path_.empty()) {
    live = LiveJobs::Find();
    if (id_.empty()) live.KeepOnly(geteuid());  // Root must name another user's job.
  } else if (refresh == Refresh::kAlsoAtPath) {
    live = LiveJobs::FindAt(path_);
  } else {
    AwaitLastDumps(path_);
  }
  auto catalog = ScanWith(live);
  if (!catalog) return catalog.error();
  std::string id = id_;
  const auto found = store::FindJob(*catalog, id);
  if (const auto processes = found ? live.ProcessesOf(**found) : std::vector<LiveProcess>();
      !processes.empty()) {
    id = (*found)->id;
    catalog = ScanWith(live, DumpAfresh(processes));
    if (!catalog) return catalog.error();
  }
  return FreshCatalog{std::move(*catalog), id};
}

Result<SelectedJob> JobSelection::Load(const FreshCatalog& fresh,
                                       const store::LoadOptions& options) const {
  const store::Catalog& catalog = fresh.catalog;
  const auto found = store::FindJob(catalog, fresh.id);
  if (!found) {
    NoteProblems(catalog.problems);
    if (!catalog.jobs.empty()) return found.error();
    const Result<fs::path> looked_in = path_.empty() ? DefaultWorkPath() : fs::path(path_);
    return looked_in ? Error{"no readable job in " + looked_in->native()} : looked_in.error();
  }
  const store::JobEntry& entry = **found;
  store::JobEntry stored = entry;
  std::erase_if(stored.dumps, [](const store::DumpEntry& dump) { return dump.live; });
  if (stored.dumps.empty()) return Error{"job " + entry.id + " has no dump yet"};
  auto job = store::LoadJob(stored, options);
  if (!job) return job.error();
  job->problems.insert(job->problems.end(), catalog.problems.begin(), catalog.problems.end());
  return SelectedJob{entry, std::move(*job), id_.empty() ? catalog.jobs.size() - 1 : 0};
}

}  // namespace uctrace::cli
