#include "jobs/local/run_jobs.h"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "config/variables.h"
#include "jobs/node_settings.h"
#include "jobs/waiting_tables.h"
#include "os/fd.h"
#include "recorder/segment_names.h"
#include "store/format/layout.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

Result<model::Process> ReadLiving(const model::Report& report) {
  const std::string path = recorder::kSegmentFolder + report.segment;
  const os::ScopedFd segment(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const auto snapshot = recorder::TakeSnapshot(segment.get(), recorder::Parts::kTables);
  Result<model::Process> process = snapshot ? recorder::Decode(*snapshot) : snapshot.error();
  if (process) {
    process->dump = {
        .time = static_cast<model::TimeNs>(snapshot->taken.realtime_ns),
        .pid = report.pid,
        .uid = report.uid,
        .stall_timeout = config::SettingsOf(*process, NodeSettings().dumps).stall_timeout};
  }
  return process;
}

}  // namespace

std::vector<int32_t> UnrecordedRanks(const store::JobEntry& job, const Reports& others) {
  std::vector<bool> seen(job.world_size);
  const auto see = [&](int32_t rank) {
    if (rank >= 0 && rank < job.world_size) seen[rank] = true;
  };
  for (const store::DumpEntry& dump : job.dumps) see(dump.rank);
  for (const model::Report& report : others) {
    if (report.process.job_key == job.key && report.process.rank >= 0) {
      see(report.process.rank);
    }
  }
  std::vector<int32_t> ranks;
  for (int32_t rank = 0; rank < job.world_size; ++rank) {
    if (!seen[rank]) ranks.push_back(rank);
  }
  return ranks;
}

// A work path may be large, so it is searched only if the reports are not enough.
std::vector<store::JobEntry> JobsOf(const Run& run, const Reports& reports, bool complete) {
  std::set<fs::path> traces;
  for (const model::Report& report : reports) {
    if (!report.directory.empty()) traces.insert(fs::path(report.directory).parent_path());
  }
  const auto scan = [&] {
    Result<store::Catalog> catalog = store::Scan({traces.begin(), traces.end()}, run.start_time);
    if (!catalog) return std::vector<store::JobEntry>();
    std::erase_if(catalog->jobs, [&](const store::JobEntry& job) {
      return !job.run_id.starts_with(run.id) ||
             std::ranges::max(job.dumps, {}, &store::DumpEntry::time).time < run.start_time;
    });
    return std::move(catalog->jobs);
  };
  std::vector<store::JobEntry> jobs = scan();
  const auto lacks_ranks = [&](const auto& job) { return !UnrecordedRanks(job, reports).empty(); };
  if (complete && std::ranges::none_of(jobs, lacks_ranks)) return jobs;
  traces.insert(run.work_path / store::kTracesFolder);  // Ranks on other nodes write there.
  return scan();
}

// Inside a launcher, the other ranks live until the one that failed has ended. Their tables are
// read here without a dump, for which the launcher's clean-up would have to wait.
Result<model::Job> LoadWithLiving(const store::JobEntry& entry, const Reports& living) {
  Result<model::Job> job = store::LoadJob(entry, {.earlier = true});
  if (!job) return job;
  std::vector<model::Process> processes;
  for (const model::Report& report : living) {
    if (report.process.job_key != entry.key) continue;
    if (Result<model::Process> process = ReadLiving(report))
      processes.push_back(std::move(*process));
  }
  AddLiving(std::move(processes), *job);
  return job;
}

}  // namespace uctrace::jobs
