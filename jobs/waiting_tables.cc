#include "jobs/waiting_tables.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "model/facts.h"
#include "os/fd.h"
#include "os/host_name.h"
#include "os/message.h"
#include "os/replace_file.h"
#include "recorder/digest.h"
#include "store/listing.h"
#include "symbols/resolver.h"

namespace uctrace::jobs {
namespace {

namespace fs = std::filesystem;

constexpr char kWaitingFolder[] = ".waiting";
constexpr time_t kAbandonedSeconds = 24 * 3600;

struct SharedFile {
  HeldTables tables;
};
UCTRACE_FIELDS(SharedFile, tables)

std::string DigestOf(const char* text) {
  return fmt::format("{:016x}", recorder::DigestText(text));
}

std::vector<std::string> FilesIn(const fs::path& folder) {
  Result<std::vector<std::string>> names = store::NamesIn(folder);
  return names ? std::move(*names) : std::vector<std::string>();
}

}  // namespace

Status ShareTables(const fs::path& work_path, const std::string& key, const HeldTables& tables) {
  const std::string host = os::HostName();
  const fs::path folder = work_path / kWaitingFolder;
  const fs::path own = folder / (DigestOf(key.c_str()) + "." + DigestOf(host.c_str()));
  std::error_code ignored;  // Writing names the cause.
  if (!tables.empty()) {
    fs::create_directories(work_path.parent_path(), ignored);
    for (const fs::path& level : {work_path, folder}) mkdir(level.c_str(), S_IRWXU);
    return os::ReplaceFile(own, os::Pack(SharedFile{tables}), S_IRUSR | S_IWUSR);
  }
  fs::remove(own, ignored);
  for (const std::string& name : FilesIn(folder)) {
    const auto status = store::StatusOf(folder / name);
    if (status && status->st_mtime < time(nullptr) - kAbandonedSeconds)
      fs::remove(folder / name, ignored);
  }
  return Ok{};
}

HeldTables SharedTables(const fs::path& work_path, const std::string& key) {
  const fs::path folder = work_path / kWaitingFolder;
  HeldTables all;
  for (const std::string& name : FilesIn(folder)) {
    if (!name.starts_with(DigestOf(key.c_str()))) continue;
    auto file = os::Unpack<SharedFile>(os::TryReadFile(folder / name).value_or(""));
    if (file) std::ranges::move(file->tables, std::back_inserter(all));
  }
  return all;
}

HeldTables AskForTables(Cluster& cluster, const std::string& key) {
  std::mutex mutex;
  HeldTables all;
  cluster.Ask("Reading", [&](Node& node) -> Status {
    Result<HeldTables> tables = node.client().ReadTables(key);
    if (!tables) return tables.error();
    const std::lock_guard lock(mutex);
    std::ranges::move(*tables, std::back_inserter(all));
    return Ok{};
  });
  return all;
}

std::vector<model::Process> ProcessesOf(const HeldTables& tables, const std::string& key,
                                        model::TimeNs since) {
  std::vector<model::Process> processes;
  std::set<std::tuple<int32_t, model::TimeNs, int32_t>> seen;
  for (const std::string& one : tables) {
    Result<store::HeldDump> held = store::Release(one);
    if (!held) continue;
    model::Process& process = held->process;
    if (process.Fact(fact::kJobKey) == key && process.start_time >= since &&
        seen.emplace(process.rank, process.start_time, process.dump.pid).second) {
      processes.push_back(std::move(process));
    }
  }
  return processes;
}

void AddLiving(std::vector<model::Process> living, model::Job& job) {
  if (living.empty()) return;
  std::map<std::tuple<int32_t, model::TimeNs, int32_t>,
           std::pair<model::Process, std::optional<model::Process>>>
      by_rank;
  const auto key_of = [](const model::Process& one) {
    return std::tuple(one.rank, one.start_time, one.dump.pid);
  };
  job.earlier.resize(job.processes.size());
  for (size_t i = 0; i < job.processes.size(); ++i) {
    const auto key = key_of(job.processes[i]);
    by_rank[key] = {std::move(job.processes[i]), std::move(job.earlier[i])};
  }
  symbols::Resolver resolver;
  for (model::Process& process : living) {
    const auto [place, fresh] = by_rank.try_emplace(key_of(process));
    const model::Process& dumped = place->second.first;
    if (!fresh && (dumped.dump.death || dumped.dump.time >= process.dump.time)) continue;
    resolver.Resolve(process);
    job.world_size = std::max(job.world_size, process.world_size);
    place->second = {std::move(process), std::nullopt};
  }
  job.processes.clear();
  job.earlier.clear();
  for (auto& [key, entry] : by_rank) {
    job.processes.push_back(std::move(entry.first));
    job.earlier.push_back(std::move(entry.second));
  }
}

}  // namespace uctrace::jobs
