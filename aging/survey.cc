#include "aging/survey.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "model/text.h"
#include "recorder/digest.h"
#include "recorder/reader/outline.h"
#include "recorder/segment_names.h"
#include "store/failure.h"
#include "store/host_notes.h"
#include "store/layout.h"
#include "store/listing.h"
#include "store/removal.h"
#include "store/trace/growing.h"

namespace uctrace::aging {
namespace {

namespace fs = std::filesystem;

// The jobs of this user that may get more dumps.
class OpenJobs {
 public:
  void AddNewSegments() {
    const std::string prefix = recorder::SegmentPrefixOf(geteuid());
    const Result<std::vector<std::string>> names = store::NamesIn(recorder::kSegmentFolder);
    if (!names) return;
    for (const std::string& name : *names) {
      if (name.starts_with(prefix) && !read_.contains(name)) Add(name);
    }
  }

  bool Has(const std::string& key) const { return keys_.contains(key); }

  // What a dump of that segment's process would say. Null if there is no such segment.
  const store::DumpEntry* EntryOf(const std::string& segment) const {
    const auto found = read_.find(segment);
    return found != read_.end() ? &found->second : nullptr;
  }

 private:
  void Add(const std::string& name) {
    const fs::path path = recorder::kSegmentFolder + name;
    const os::ScopedFd fd(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!fd || fstat(fd.get(), &status) != 0 || status.st_uid != geteuid()) return;
    const Result<model::Process> process = recorder::ReadOutline(fd.get());
    if (!process) return;
    keys_.insert(store::GroupIntoJobs({read_[name] = store::EntryOf(*process)}).front().key);
  }

  std::map<std::string, store::DumpEntry> read_;
  std::set<std::string> keys_;
};

struct Findings {
  std::vector<store::DumpEntry> dumps;
  std::unordered_map<std::string, uint64_t> bytes;  // By event directory.
  std::vector<fs::path> empty_directories;
  uint64_t dumps_of_other_hosts = 0;
};

bool IsEmptyEventDirectory(const fs::path& path) {
  if (!store::IsEventDirectoryName(path.filename().native())) return false;
  const Result<std::vector<std::string>> names = store::NamesIn(path);
  return names && names->empty();
}

// `host` may be null, for any.
void ReadTrace(const fs::path& trace, const std::string* host, Findings& findings) {
  const std::optional<struct stat> status = store::StatusOf(trace);
  if (!status || !S_ISDIR(status->st_mode) || status->st_uid != geteuid()) return;
  const Result<std::vector<std::string>> names = store::NamesIn(trace);
  if (!names) return;
  size_t empty = 0;
  uint64_t own_bytes = store::AllocatedBytes(*status);
  for (const std::string& name : *names) {
    std::optional<store::OwnDump> dump = store::ReadOwnDump(trace / name);
    if (!dump) {
      if (!IsEmptyEventDirectory(trace / name)) continue;
      findings.empty_directories.push_back(trace / name);
      ++empty;
    } else if (host != nullptr && dump->entry.host != *host) {
      ++findings.dumps_of_other_hosts;
    } else {
      findings.bytes[dump->entry.directory] = dump->bytes + std::exchange(own_bytes, 0);
      findings.dumps.push_back(std::move(dump->entry));
    }
  }
  if (empty == names->size()) findings.empty_directories.push_back(trace);
}

Result<Findings> ReadTraces(const fs::path& work_path, Reach reach) {
  Findings findings;
  const fs::path traces = work_path / store::kTracesFolder;
  const std::optional<struct stat> status = store::StatusOf(traces);
  if (!status) return errno == ENOENT ? Result(findings) : os::SystemError("cannot read it");
  if (S_ISLNK(status->st_mode)) return Error{"its atrace is a symbolic link"};
  if (status->st_uid != geteuid() && status->st_uid != 0) {
    return Error{"its atrace belongs to user " + std::to_string(status->st_uid)};
  }
  const std::set<std::string> noted = store::NotedTraces(work_path);
  const Result<std::vector<std::string>> names =
      reach == Reach::kNoted ? std::vector(noted.begin(), noted.end()) : store::NamesIn(traces);
  if (!names) return Error{"cannot read its atrace: " + names.error().message};
  const std::string host = store::OwnHost();
  for (const std::string& name : *names) {
    if (!store::IsTraceDirectoryName(name)) continue;
    const bool whole = reach == Reach::kAllHosts || noted.contains(name);
    ReadTrace(traces / name, whole ? nullptr : &host, findings);
  }
  return findings;
}

// They count for their jobs, which may have no dump yet.
void AddGrowingTraces(const fs::path& work_path, const OpenJobs& open_jobs, model::TimeNs now,
                      Findings& findings) {
  for (const store::GrowingTrace& trace : store::GrowingTracesIn(work_path)) {
    const store::DumpEntry* process = open_jobs.EntryOf(trace.segment);
    if (process == nullptr) continue;
    store::DumpEntry& entry = findings.dumps.emplace_back(*process);
    entry.directory = trace.path;
    entry.time = now;
    entry.live = true;
    findings.bytes[entry.directory] = trace.bytes;
  }
}

// Such a dump is all that is known of a process whose node went down.
bool HasTroubleWithoutEnd(const store::JobEntry& job) {
  return std::ranges::any_of(job.dumps, [&](const store::DumpEntry& dump) {
    const auto ends_it = [&](const store::DumpEntry& other) {
      return other.death && store::AreOfOneProcess(dump, other);
    };
    return (dump.reason == model::DumpReason::kStall || dump.reason == model::DumpReason::kError) &&
           std::ranges::none_of(job.dumps, ends_it);
  });
}

// A dump from the future would stay the newest for ever, so the file system is asked instead.
model::TimeNs TimeOf(const store::DumpEntry& dump, model::TimeNs now) {
  if (dump.time <= now) return dump.time;
  const std::optional<struct stat> status = store::StatusOf(dump.directory / store::kManifestFile);
  if (!status || status->st_ctime >= now / config::kSecond) return now;
  return std::max<int64_t>(status->st_ctime, 0) * config::kSecond;
}

std::string ProgramOf(const store::JobEntry& job) {
  const auto rank = std::ranges::find_if(job.dumps, [](const store::DumpEntry& dump) {
    return dump.mpi_phase != MpiPhase::kNotStarted;
  });
  return fs::path((rank == job.dumps.end() ? job.dumps.front() : *rank).program).filename();
}

}  // namespace

void AdoptTraces(const fs::path& work_path) {
  constexpr time_t kNewSeconds = 600;
  const fs::path traces = work_path / store::kTracesFolder;
  if (store::HasSearched(work_path) || !store::IsOwnDirectory(traces)) return;
  const Result<std::vector<std::string>> names = store::NamesIn(traces);
  if (!names) return;
  // It can wait while all is new: a job's script may be removing the work path, notes first.
  const std::string recently =
      model::CompactTimeText((time(nullptr) - kNewSeconds) * int64_t{1'000'000'000});
  const auto is_older = [&](const std::string& name) {
    return store::IsTraceDirectoryName(name) && name.substr(name.rfind('_') + 1) < recently;
  };
  if (std::ranges::none_of(*names, is_older)) return;
  const std::set<std::string> noted = store::TracesNotedByAnyHost(work_path);
  const std::string host = store::OwnHost();
  for (const std::string& name : *names) {
    if (!store::IsTraceDirectoryName(name) || noted.contains(name)) continue;
    Findings findings;
    ReadTrace(traces / name, &host, findings);
    if (!findings.dumps.empty() && findings.dumps_of_other_hosts == 0) {
      store::NoteTrace(work_path, name);
    }
  }
  store::NoteSearch(work_path);
}

Result<Survey> TakeSurvey(const fs::path& work_path, Reach reach, model::TimeNs now) {
  // Before and after, for the jobs that end or begin meanwhile.
  OpenJobs open_jobs;
  open_jobs.AddNewSegments();
  Result<Findings> findings = ReadTraces(work_path, reach);
  if (!findings) return findings.error();
  open_jobs.AddNewSegments();
  AddGrowingTraces(work_path, open_jobs, now, *findings);

  Survey survey{.empty_directories = std::move(findings->empty_directories),
                .dumps_of_other_hosts = findings->dumps_of_other_hosts};
  for (store::JobEntry& entry : store::GroupIntoJobs(std::move(findings->dumps))) {
    Job job{.id = entry.id,
            .key = entry.key,
            .program = ProgramOf(entry),
            .failed = store::HasFailed(entry) || HasTroubleWithoutEnd(entry),
            .spared = open_jobs.Has(entry.key)};
    Holding holding;
    for (store::DumpEntry& dump : entry.dumps) {
      job.time = std::max(job.time, TimeOf(dump, now));
      job.bytes += findings->bytes[dump.directory];
      if (dump.live) continue;
      holding.fingerprint += recorder::DigestText(dump.directory.c_str());
      holding.directories.push_back(std::move(dump.directory));
    }
    survey.jobs.push_back(std::move(job));
    survey.holdings.push_back(std::move(holding));
  }
  return survey;
}

}  // namespace uctrace::aging
