#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>
#include <new>
#include <tuple>

#include "model/text.h"
#include "store/catalog/tables_only.h"
#include "store/catalog/undecoded.h"
#include "store/format/dump_section.h"
#include "store/format/layout.h"
#include "store/format/section_file.h"
#include "store/format/snapshot_sections.h"
#include "store/format/unfinished_calls.h"
#include "store/parallel.h"
#include "store/store.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;
using recorder::Parts;

// Reads the files of one event directory.
class DumpLoader {
 public:
  DumpLoader(const fs::path& directory, const LoadOptions& options, int32_t first_rank)
      : directory_(directory),
        parts_(options.parts),
        all_modules_(options.all_modules),
        first_rank_(first_rank) {}

  // If `undecoded` is given, the records go there instead of into the process.
  Result<model::Process> Load(recorder::Snapshot* undecoded) try {
    const Result<SectionFile> file = Open(BinaryFileName(kStoredLayers.front()));
    if (!file) return file.error();
    const Result<std::string> annotations = file->Read(SectionKind::kDump);
    if (!annotations) return annotations.error();
    const Result<std::string> tables = file->Read(SectionKind::kTables);
    if (!tables) return tables.error();
    Result<recorder::Snapshot> snapshot = DecodeTables(*tables);
    if (!snapshot) return snapshot.error();
    snapshot->first_rank = first_rank_;
    AddRecords(*file, *snapshot);
    // The annotations have all modules, and each site's.
    std::erase_if(snapshot->chunks,
                  [](const auto& chunk) { return chunk.header.table == abi::Table::kModules; });
    if (undecoded != nullptr) snapshot->parts = Parts::kTables;
    Result<model::Process> process = recorder::Decode(*snapshot);
    if (!process) return process;
    if (const Status applied = ApplyDumpSection(*annotations, *process, all_modules_); !applied) {
      return applied.error();
    }
    AddOutput(*file, *process);
    process->dump.directory = directory_;
    EndCallsAtDeath(*process);
    if (undecoded != nullptr) *undecoded = std::move(*snapshot);
    return process;
  } catch (const std::bad_alloc&) {
    return Error{"not enough memory to read it", ErrorCode::kNoMemory};
  }

  // What cost only records or output.
  const std::vector<std::string>& damage() const { return damage_; }

 private:
  Result<SectionFile> Open(const std::string& name) const {
    return SectionFile::Open(directory_ / name);
  }

  void AddOutput(const SectionFile& file, model::Process& process) {
    if (!file.Has(SectionKind::kOutput)) return;
    const Result<std::string> output = file.Read(SectionKind::kOutput);
    if (const Status applied = output ? ApplyOutput(*output, process) : output.error(); !applied) {
      damage_.push_back(fmt::format("{}: {}; the process's output is missing",
                                    BinaryFileName(kStoredLayers.front()),
                                    applied.error().message));
    }
  }

  void AddRecords(const SectionFile& first, recorder::Snapshot& snapshot) {
    for (const RecordFile& file : RecordFilesOf(snapshot)) {
      if (file.layer != kStoredLayers.front() && first.Has(SectionKind::kCompact)) continue;
      const Status read = file.layer == kStoredLayers.front()
                              ? ReadRecords(first, snapshot)
                              : ReadOtherFile(file.BinaryName(), first.dump_id(), snapshot);
      if (read) continue;
      damage_.push_back(fmt::format("{}: {}; its {} records are missing", file.BinaryName(),
                                    read.error().message, file.object));
    }
    if (parts_ == Parts::kTablesAndRings) MergeRecords(runs_, snapshot);
    runs_.clear();
    sections_.clear();
  }

  Status ReadOtherFile(const std::string& name, uint64_t dump_id,
                       const recorder::Snapshot& snapshot) {
    const Result<SectionFile> file = Open(name);
    if (!file) return file.error();
    if (file->dump_id() != dump_id) return Error{"it belongs to another dump"};
    return ReadRecords(*file, snapshot);
  }

  // Without rings it still looks at the length, which tells of a copy that was cut off.
  Status ReadRecords(const SectionFile& file, const recorder::Snapshot& snapshot) {
    if (parts_ == Parts::kTables) return file.CheckLength();
    Result<std::string> section = file.Read(SectionKind::kRecords);
    if (!section) return section.error();
    sections_.push_back(std::move(*section));
    const Result<std::vector<RecordRun>> runs = DecodeRecords(sections_.back(), snapshot);
    if (!runs) return runs.error();
    runs_.insert(runs_.end(), runs->begin(), runs->end());
    return Ok{};
  }

  const fs::path& directory_;
  Parts parts_;
  bool all_modules_;
  int32_t first_rank_;
  std::list<std::string> sections_;  // What runs_ points into.
  std::vector<RecordRun> runs_;
  std::vector<std::string> damage_;
};

Result<model::Process> LoadDump(const fs::path& directory, const LoadOptions& options,
                                std::vector<model::Problem>* problems, int32_t first_rank,
                                recorder::Snapshot* undecoded) {
  DumpLoader loader(directory, options, first_rank);
  Result<model::Process> process = loader.Load(undecoded);
  if (!process) return Within(BinaryFileName(kStoredLayers.front()), process.error());
  for (const std::string& damage : loader.damage()) {
    if (problems != nullptr) {
      problems->push_back({directory, damage, process->rank});
    } else {
      process->dump.notes.push_back(damage);
    }
  }
  return process;
}

// Leaves the tables out, which would double the time and memory that a large job takes.
Result<model::Process> LoadStacks(const fs::path& directory, const model::Process& newest) try {
  const std::string name = BinaryFileName(kStoredLayers.front());
  const Result<SectionFile> file = SectionFile::Open(directory / name);
  if (!file) return Within(name, file.error());
  const Result<std::string> annotations = file->Read(SectionKind::kDump);
  if (!annotations) return Within(name, annotations.error());
  // No id points into these, so they do without their blank elements.
  model::Process process{.rank = newest.rank,
                         .ops = newest.ops,
                         .signatures = {},
                         .interfaces = {},
                         .uct_endpoints = {},
                         .ucp_endpoints = {},
                         .gpus = {},
                         .labels = {},
                         .texts = {}};
  if (const Status applied = ApplyDumpSection(*annotations, process, /*all_modules=*/false);
      !applied) {
    return Within(name, applied.error());
  }
  process.dump.directory = directory;
  return process;
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to read it", ErrorCode::kNoMemory};
}

std::vector<History> HistoriesOf(const JobEntry& job) {
  std::map<std::tuple<std::string_view, int32_t, model::TimeNs>, History> by_process;
  for (const DumpEntry& dump : job.dumps) {
    if (!dump.live) by_process[{dump.host, dump.pid, dump.start_time}].push_back(&dump);
  }
  std::vector<History> histories;
  histories.reserve(by_process.size());
  for (auto& [process, history] : by_process) {
    std::ranges::sort(history, std::greater(), [](const DumpEntry* dump) {
      return std::pair(dump->kind != model::DumpKind::kSchedule, dump->time);
    });
    histories.push_back(std::move(history));
  }
  std::ranges::stable_sort(histories, {}, [](const History& history) { return history[0]->rank; });
  return histories;
}

bool MovedOnlyAtItsEnd(const model::Process& process, const DumpEntry& earlier) {
  const model::Dump& last = process.dump;
  return last.death && last.stood_until != 0 && last.last_progress > earlier.time;
}

struct Loaded {
  bool readable = false;
  std::vector<model::Problem> problems;
};

Loaded LoadHistory(const History& history, const LoadOptions& options, bool has_records,
                   model::Process& process, std::optional<model::Process>* earlier) {
  Loaded loaded;
  std::vector<model::Problem> expected;
  std::vector<model::Problem>* const damage = has_records ? &loaded.problems : &expected;
  for (const DumpEntry* dump : history) {
    if (loaded.readable && (earlier == nullptr || earlier->has_value())) break;
    if (loaded.readable && !dump->has_stacks) continue;
    const size_t failures = loaded.problems.size();
    Result<model::Process> read =
        !loaded.readable ? LoadDump(dump->directory, options, damage, dump->first_rank, nullptr)
        : MovedOnlyAtItsEnd(process, *dump)
            ? LoadDump(dump->directory, {.all_modules = options.all_modules}, &expected,
                       dump->first_rank, nullptr)
            : LoadStacks(dump->directory, process);
    if (!read) {
      loaded.problems.push_back({dump->directory, read.error().message, dump->rank});
    } else if (loaded.readable) {
      *earlier = std::move(*read);
    } else {
      process = std::move(*read);
      loaded.readable = true;
      if (failures == 0) continue;
      loaded.problems.front().message +=
          "; using the earlier dump of " + model::TimeText(dump->time) + " instead";
    }
  }
  return loaded;
}

Error NothingReadable(const model::Job& job) {
  std::string message = "no dump of job " + model::Printable(job.id) + " can be read";
  if (job.problems.empty()) return {message};
  const model::Problem& first = job.problems.front();
  message += fmt::format(": {}: {}", model::Printable(first.path), first.message);
  if (job.problems.size() > 1) message += fmt::format(" (and {} more)", job.problems.size() - 1);
  return {message};
}

Result<model::Job> Load(const JobEntry& entry, const LoadOptions& options, bool has_records) {
  const std::vector<History> histories = HistoriesOf(entry);
  model::Job job{.id = entry.id, .world_size = entry.world_size};
  job.processes.resize(histories.size());
  job.earlier.resize(options.earlier ? histories.size() : 0);
  std::vector<Loaded> loaded(histories.size());
  ForEachInParallel(histories.size(), [&](size_t index) {
    loaded[index] = LoadHistory(histories[index], options, has_records, job.processes[index],
                                options.earlier ? &job.earlier[index] : nullptr);
  });

  size_t kept = 0;
  for (size_t index = 0; index < loaded.size(); ++index) {
    std::ranges::move(loaded[index].problems, std::back_inserter(job.problems));
    if (!loaded[index].readable) continue;
    if (kept != index) {
      job.processes[kept] = std::move(job.processes[index]);
      if (options.earlier) job.earlier[kept] = std::move(job.earlier[index]);
    }
    ++kept;
  }
  job.processes.resize(kept);
  job.earlier.resize(options.earlier ? kept : 0);
  if (kept == 0) return NothingReadable(job);
  return job;
}

}  // namespace

Result<model::Process> LoadProcess(const fs::path& directory, Parts parts,
                                   std::vector<model::Problem>* problems, int32_t first_rank) {
  return LoadDump(directory, {.parts = parts}, problems, first_rank, nullptr);
}

Result<model::Process> LoadUndecoded(const fs::path& directory, int32_t first_rank,
                                     recorder::Snapshot& snapshot,
                                     std::vector<model::Problem>& problems) {
  return LoadDump(directory, {.parts = Parts::kTablesAndRings}, &problems, first_rank, &snapshot);
}

Result<model::Job> LoadJob(const JobEntry& entry, const LoadOptions& options) {
  return Load(entry, options, /*has_records=*/true);
}

std::vector<History> DumpsForTables(const JobEntry& job) {
  std::vector<History> histories = HistoriesOf(job);
  for (History& history : histories) {
    const auto earlier = std::ranges::find_if(
        history.begin() + 1, history.end(), [](const DumpEntry* dump) { return dump->has_stacks; });
    history = earlier == history.end() ? History{history[0]} : History{history[0], *earlier};
  }
  return histories;
}

Result<model::Job> LoadTablesOnly(const JobEntry& entry, bool all_modules) {
  return Load(entry, {.earlier = true, .all_modules = all_modules}, /*has_records=*/false);
}

}  // namespace uctrace::store
