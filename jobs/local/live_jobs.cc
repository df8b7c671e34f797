#include "jobs/local/live_jobs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "config/variables.h"
#include "jobs/local/daemons.h"
#include "jobs/node_settings.h"
#include "jobs/observer.h"
#include "model/text.h"
#include "recorder/segment_names.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

constexpr DaemonClient::Seconds kTimeout{5};

bool HasOtherSegments(const std::set<std::string>& known) {
  const std::string prefix =
      geteuid() == 0 ? abi::kSegmentPrefix : recorder::SegmentPrefixOf(geteuid());
  std::error_code error;
  for (fs::directory_iterator entry(recorder::kSegmentFolder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with(prefix) && !known.contains(name)) return true;
  }
  return false;
}

std::string NameOfAll(const std::vector<const model::Report*>& reports) {
  if (reports.size() == 1) return NameOf(*reports.front());
  std::vector<int32_t> ranks;
  for (const model::Report* report : reports) {
    if (report->process.rank < 0) return model::CountText(reports.size(), "process");
    ranks.push_back(report->process.rank);
  }
  return model::RanksText(ranks);
}

}  // namespace

std::string NameOf(const model::Report& report) {
  if (report.process.rank >= 0) return fmt::format("rank {}", report.process.rank);
  return report.pid != 0 ? fmt::format("pid {}", report.pid)
                         : recorder::kSegmentFolder + report.segment;
}

size_t NoteTrouble(const model::Reports& reports) {
  std::map<std::string, std::vector<const model::Report*>> troubles;
  size_t failed = 0;
  bool kept = false;
  for (const model::Report& report : reports) {
    for (const std::string& warning : report.warnings) troubles[warning].push_back(&report);
    if (report.error.empty()) continue;
    troubles["not dumped: " + report.error].push_back(&report);
    ++failed;
    kept |= report.death && !report.omitted && report.process.start_time != 0;
  }
  for (const auto& [text, concerned] : troubles) Note(NameOfAll(concerned) + ": " + text);
  if (kept) {
    Note(
        "their records are kept in /dev/shm; save them with: uctrace-ctl dump --all --work-path "
        "DIR");
  }
  return failed;
}

bool IsSameWorkPath(const fs::path& a, const fs::path& b) {
  std::error_code error;
  const auto normal = [&](const fs::path& path) {
    return (fs::absolute(path, error) / "").lexically_normal();
  };
  return !a.empty() && (normal(a) == normal(b) || fs::equivalent(a, b, error));
}

LiveJobs LiveJobs::Find(const fs::path& work_path) {
  LiveJobs live;
  live.AskAboutWatched();
  if (HasOtherSegments(live.segments_)) live.AskAboutUnwatched();
  std::erase_if(live.processes_, [&](const LiveProcess& process) {
    return !work_path.empty() && !IsSameWorkPath(process.report.work_path, work_path);
  });
  live.GroupIntoJobs();
  return live;
}

LiveJobs LiveJobs::FindWithTotals() {
  LiveJobs live;
  live.with_totals_ = true;
  live.AskAboutWatched();
  live.GroupIntoJobs();
  return live;
}

void LiveJobs::Add(std::vector<LiveProcess> processes) {
  std::set<std::pair<std::string, model::TimeNs>> known;
  const auto is_new = [&](const LiveProcess& process) {
    return known.emplace(process.report.segment, process.report.process.start_time).second;
  };
  for (const LiveProcess& process : processes_) is_new(process);
  for (LiveProcess& process : processes) {
    if (is_new(process)) processes_.push_back(std::move(process));
  }
  GroupIntoJobs();
}

void LiveJobs::KeepOnly(uint32_t uid) {
  std::erase_if(processes_, [&](const LiveProcess& process) { return process.report.uid != uid; });
  GroupIntoJobs();
}

std::vector<fs::path> LiveJobs::WorkPaths() const {
  std::vector<fs::path> paths = daemon_paths_;
  for (const LiveProcess& process : processes_) {
    if (process.report.readable) paths.emplace_back(process.report.work_path);
  }
  return paths;
}

void LiveJobs::AskAboutWatched() {
  for (const std::string& address : DaemonAddresses()) {
    Ask(DaemonClient(address), model::Scope::kWatched);
  }
}

void LiveJobs::Ask(const DaemonClient& daemon, model::Scope scope) {
  const Result<model::DaemonInfo> info = daemon.GetInfo(kTimeout);
  const Result<model::Reports> reports = info ? daemon.List(scope, with_totals_) : info.error();
  if (!reports) {
    if (reports.error().code == ErrorCode::kGone) return;
    Note(reports.error().message);
    complete_ = false;
    return;
  }
  if (!info->is_private) daemon_paths_.emplace_back(info->work_path);
  for (const model::Report& report : *reports) {
    if (!segments_.insert(report.segment).second) continue;  // One daemon may have two addresses.
    processes_.push_back({report, "", daemon.address(), scope == model::Scope::kWatched});
  }
}

void LiveJobs::AskAboutUnwatched() {
  const model::RunBegin run{RandomName()};
  const Result<fs::path> own = DefaultWorkPath();
  Result<DaemonClient> daemon =
      JoinPrivateDaemon(run.id, fs::absolute(own ? *own : "uctrace"), run);
  if (daemon) return Ask(*daemon, model::Scope::kUnwatched);
  Note("cannot read the segments that no daemon watches: " + daemon.error().message);
  complete_ = false;
}

void LiveJobs::GroupIntoJobs() {
  std::vector<store::DumpEntry> entries;
  for (const LiveProcess& process : processes_) {
    if (process.report.readable) entries.push_back(store::EntryOf(process.report));
  }
  catalog_.jobs = store::GroupIntoJobs(std::move(entries));
  std::vector<LiveProcess> ordered;
  for (const store::JobEntry& job : catalog_.jobs) {
    std::ranges::move(ProcessesOf(job), std::back_inserter(ordered));
  }
  std::ranges::copy_if(processes_, std::back_inserter(ordered),
                       [](const LiveProcess& process) { return !process.report.readable; });
  processes_ = std::move(ordered);
}

std::vector<LiveProcess> LiveJobs::ProcessesOf(const store::JobEntry& job) const {
  std::map<std::pair<int32_t, model::TimeNs>, const LiveProcess*> left;
  for (const LiveProcess& process : processes_) {
    left[{process.report.pid, process.report.process.start_time}] = &process;
  }
  std::vector<LiveProcess> found;
  for (const store::DumpEntry& dump : job.dumps) {
    if (const auto process = left.extract({dump.pid, dump.start_time})) {
      found.emplace_back(*process.mapped()).job_id = job.id;
    }
  }
  return found;
}

model::Reports DumpProcesses(const std::vector<LiveProcess>& processes, bool singly,
                             const fs::path& work_path) {
  std::map<std::tuple<std::string, std::string, int32_t>, std::vector<const LiveProcess*>> groups;
  for (const LiveProcess& process : processes) {
    const model::Report& report = process.report;
    groups[{process.daemon, report.process.job_key, singly ? report.pid : 0}].push_back(&process);
  }
  model::Reports reports;
  for (const auto& [key, members] : groups) {
    const auto& [address, job_key, pid] = key;
    model::DumpRequest request;
    request.scope = members.front()->watched ? model::Scope::kWatched : model::Scope::kUnwatched;
    if (singly) request.pid = pid;
    if (!singly) request.job_key = job_key;
    request.work_path = work_path;
    const Result<model::Reports> dumped = DaemonClient(address).Dump(request);
    if (dumped) reports.insert(reports.end(), dumped->begin(), dumped->end());
    // A private daemon leaves with its last process.
    if (dumped || dumped.error().code == ErrorCode::kGone) continue;
    for (const LiveProcess* member : members) {
      reports.emplace_back(member->report).error = dumped.error().message;
    }
  }
  return reports;
}

}  // namespace uctrace::jobs
