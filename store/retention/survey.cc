#include "store/retention/survey.h"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "recorder/clock.h"
#include "recorder/digest.h"
#include "recorder/reader/outline.h"
#include "recorder/segment_names.h"
#include "store/catalog/failure.h"
#include "store/format/layout.h"
#include "store/listing.h"
#include "store/retention/removal.h"
#include "store/trace/growing.h"
#include "store/write/host_notes.h"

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
};

bool IsEmptyEventDirectory(const fs::path& path) {
  if (!store::IsEventDirectoryName(path.filename().native())) return false;
  const Result<std::vector<std::string>> names = store::NamesIn(path);
  return names && names->empty();
}

void ReadTrace(const fs::path& trace, Findings& findings) {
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
    } else {
      findings.bytes[dump->entry.directory] = dump->bytes + std::exchange(own_bytes, 0);
      findings.dumps.push_back(std::move(dump->entry));
    }
  }
  if (empty == names->size()) findings.empty_directories.push_back(trace);
}

Result<Findings> ReadTraces(const fs::path& work_path) {
  Findings findings;
  const fs::path traces = work_path / store::kTracesFolder;
  const std::optional<struct stat> status = store::StatusOf(traces);
  if (!status) return errno == ENOENT ? Result(findings) : os::SystemError("cannot read it");
  if (S_ISLNK(status->st_mode)) return Error{"its atrace is a symbolic link"};
  if (status->st_uid != geteuid() && status->st_uid != 0) {
    return Error{"its atrace belongs to user " + std::to_string(status->st_uid)};
  }
  const Result<std::vector<std::string>> names = store::NamesIn(traces);
  if (!names) return Error{"cannot read its atrace: " + names.error().message};
  for (const std::string& name : *names) {
    if (store::IsTraceDirectoryName(name)) ReadTrace(traces / name, findings);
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

// In a work path that nodes share, others may still run the job or be writing its dumps.
bool MayBeOpenElsewhere(const store::JobEntry& job, model::TimeNs newest, model::TimeNs now) {
  constexpr model::DurationNs kLongestSilence = 3600 * config::kSecond;
  std::set<int32_t> ended;
  for (const store::DumpEntry& dump : job.dumps) {
    if (dump.death && dump.rank >= 0) ended.insert(dump.rank);
  }
  return std::ssize(ended) < job.world_size && now - newest < kLongestSilence;
}

}  // namespace

Result<Survey> TakeSurvey(const fs::path& work_path, bool only_this_host, model::TimeNs now) {
  // Before and after, for the jobs that end or begin meanwhile.
  OpenJobs open_jobs;
  open_jobs.AddNewSegments();
  Result<Findings> findings = ReadTraces(work_path);
  if (!findings) return findings.error();
  open_jobs.AddNewSegments();
  AddGrowingTraces(work_path, open_jobs, now, *findings);

  const std::string host = store::OwnHost();
  const auto is_local = [&](const store::DumpEntry& dump) { return dump.host == host; };
  const bool shared = !std::ranges::all_of(findings->dumps, is_local);
  Survey survey{.empty_directories = std::move(findings->empty_directories)};
  for (store::JobEntry& entry : store::GroupIntoJobs(std::move(findings->dumps))) {
    if (only_this_host && std::ranges::none_of(entry.dumps, is_local)) {
      survey.dumps_of_other_hosts += entry.dumps.size();
      continue;
    }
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
    job.spared |= shared && MayBeOpenElsewhere(entry, job.time, now);
    survey.jobs.push_back(std::move(job));
    survey.holdings.push_back(std::move(holding));
  }
  return survey;
}

size_t RemoveOldestHealthyJobs(const fs::path& work_path, size_t count) {
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  const Result<Survey> survey = TakeSurvey(work_path, /*only_this_host=*/false, now);
  size_t removed = 0;
  for (size_t i = 0; survey && i < survey->jobs.size() && removed < count; ++i) {
    if (survey->jobs[i].failed || survey->jobs[i].spared) continue;
    if (store::RemoveDumps(survey->holdings[i].directories)) ++removed;
  }
  return removed;
}

}  // namespace uctrace::aging
