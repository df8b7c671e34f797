#include "daemon/api/dump_index.h"

#include <fmt/core.h>

#include <charconv>

#include "model/text.h"
#include "os/deadline.h"
#include "os/fd.h"
#include "proto/stored_dump.h"
#include "recorder/digest.h"
#include "store/catalog/job_ids.h"
#include "store/format/layout.h"
#include "store/listing.h"
#include "store/trace/growing.h"
#include "store/write/host_notes.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;
using model::Printable;
using Traces = Result<std::vector<fs::path>>;

constexpr std::chrono::seconds kTimeout{5};
constexpr int kMostProblems = 20;

std::string IdOfTrace(const fs::path& trace) {
  return fmt::format("{}-{:016x}-", geteuid(), recorder::DigestText(trace.filename().c_str()));
}

std::string IdOf(const fs::path& event) {
  return fmt::format("{}{:016x}", IdOfTrace(event.parent_path()),
                     recorder::DigestText(event.filename().c_str()));
}

// In a work path that nodes share, each serves what it wrote, and all serve what none has noted.
Traces TracesIn(const fs::path& work_path) {
  const fs::path folder = work_path / store::kTracesFolder;
  const Result<std::vector<std::string>> names = store::NamesIn(folder);
  if (!names) return names.error();
  const std::set<std::string> own = store::NotedTraces(work_path);
  std::optional<std::set<std::string>> noted;
  std::vector<fs::path> traces;
  for (const std::string& name : *names) {
    if (!store::IsTraceDirectoryName(name)) continue;
    if (!own.contains(name)) {
      if (!noted) noted = store::TracesNotedByAnyHost(work_path);
      if (noted->contains(name)) continue;
    }
    if (store::IsOwnDirectory(folder / name)) traces.push_back(folder / name);
  }
  return traces;
}

template <typename Reply>
store::Catalog Scan(const std::multimap<std::string, fs::path>& traces,
                    std::vector<std::string> problems, Reply& reply) {
  std::vector<fs::path> paths;
  paths.reserve(traces.size());
  for (const auto& [id, trace] : traces) paths.push_back(trace);
  Result<store::Catalog> scanned = paths.empty() ? store::Catalog{} : store::Scan(paths);
  store::Catalog catalog = scanned ? std::move(*scanned) : store::Catalog{};
  if (!scanned) problems.push_back(scanned.error().message);
  for (const model::Problem& problem : catalog.problems) {
    problems.push_back(problem.path + ": " + problem.message);
  }
  for (const std::string& problem : problems) {
    if (reply.problems_size() < kMostProblems) reply.add_problems(Printable(problem));
  }
  return catalog;
}

// The caller narrows it down: the suffix that tells jobs of one name apart depends on all nodes.
bool MayMean(const std::string& selection, const store::JobEntry& job) {
  return job.id.starts_with(selection) || selection.starts_with(job.id + "-") ||
         store::AnswersTo(job, selection);
}

}  // namespace

std::optional<uint32_t> OwnerOfDump(std::string_view id) {
  uint32_t uid = 0;
  if (std::from_chars(id.data(), id.data() + id.size(), uid).ec != std::errc()) return std::nullopt;
  return uid;
}

DumpIndex::DumpIndex(const proto::ReaderTask& task) {
  std::map<std::string, os::Background<Traces>> looks;
  for (const std::string& path : task.work_paths()) {
    looks.try_emplace(path, [path] { return TracesIn(path); });
  }
  const os::Clock::time_point deadline = os::Clock::now() + kTimeout;
  for (auto& [work_path, look] : looks) {
    const Traces traces = look.TryGet(deadline).value_or(Error{"it does not answer"});
    if (!traces) {
      problems_.push_back(work_path + ": " + traces.error().message);
      continue;
    }
    for (const fs::path& trace : *traces) traces_.emplace(IdOfTrace(trace), trace);
  }
}

proto::StoredJobs DumpIndex::Jobs() const {
  proto::StoredJobs reply;
  const store::Catalog catalog = Scan(traces_, problems_, reply);
  for (const store::JobEntry& entry : catalog.jobs) {
    proto::StoredJob& job = *reply.add_jobs();
    job.set_id(Printable(entry.id));
    job.set_key(Printable(entry.key));
    job.set_uid(geteuid());
    job.set_program(Printable(entry.dumps.back().program));
    job.set_start_time_ns(entry.start_time);
    job.set_world_size(entry.world_size);
    job.set_dumps(entry.dumps.size());
  }
  return reply;
}

proto::StoredDumps DumpIndex::Dumps(const proto::ListDumpsRequest& request) const {
  proto::StoredDumps reply;
  const store::Catalog catalog = Scan(traces_, problems_, reply);
  for (const store::JobEntry& job : catalog.jobs) {
    const bool selected = !request.job().empty() ? MayMean(request.job(), job)
                          : !request.job_key().empty()
                              ? request.job_key() == job.key
                              : request.all() || &job == &catalog.jobs.back();
    if (!selected) continue;
    for (const store::DumpEntry& entry : job.dumps) {
      const Result<store::EventFiles> files = store::ListEventFiles(entry.directory);
      if (!files ||
          !store::IsTraceDirectoryName(entry.directory.parent_path().filename().native())) {
        continue;
      }
      proto::StoredDump& dump = *reply.add_dumps() = proto::FromEntry(entry);
      dump.set_id(IdOf(entry.directory));
      dump.set_uid(geteuid());
      for (const std::string& name : files->own) {
        const std::optional<struct stat> status = store::StatusOf(entry.directory / name);
        dump.set_bytes(dump.bytes() +
                       (status ? store::LengthInDump(entry.directory / name, status->st_size) : 0));
      }
    }
  }
  return reply;
}

std::optional<fs::path> DumpIndex::Find(const std::string& id) const {
  const auto [first, last] = traces_.equal_range(id.substr(0, id.rfind('-') + 1));
  for (auto trace = first; trace != last; ++trace) {
    const Result<std::vector<std::string>> names = store::NamesIn(trace->second);
    for (const std::string& name : names ? *names : std::vector<std::string>()) {
      fs::path event = trace->second / name;
      if (store::IsEventDirectoryName(name) && IdOf(event) == id) return event;
    }
  }
  return std::nullopt;
}

}  // namespace uctrace::daemon
