#include <algorithm>
#include <iterator>

#include "model/text.h"
#include "store/file.h"
#include "store/format/layout.h"
#include "store/format/manifest.h"
#include "store/listing.h"
#include "store/parallel.h"
#include "store/store.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

// Enough for <path>/<node>/<user>/atrace, without searching all of a home directory.
constexpr int kMostFoldersAboveTraces = 3;

struct Findings {
  std::vector<DumpEntry> dumps;
  std::vector<model::Problem> problems;
};

template <typename T>
void MoveTo(std::vector<T>& all, std::vector<T>& some) {
  all.insert(all.end(), std::make_move_iterator(some.begin()), std::make_move_iterator(some.end()));
  some = std::vector<T>();
}

bool IsOurs(std::string_view name) {
  return name == kTracesFolder || IsTraceDirectoryName(name) || IsEventDirectoryName(name);
}

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) || error;
}

// Leaves out hidden ones, such as stagings, and links that could lead anywhere.
Result<std::vector<fs::path>> Subdirectories(const fs::path& directory) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (!name.starts_with('.') && entry->is_directory(ignored) &&
        (IsOurs(name) || !entry->is_symlink(ignored))) {
      found.push_back(entry->path());
    }
  }
  if (error) return Error{error.message()};
  std::ranges::sort(found, {}, &fs::path::native);
  return found;
}

void ReadEvent(const fs::path& directory, Findings& findings) {
  Result<DumpEntry> entry = ReadManifest(directory);
  if (entry) return findings.dumps.push_back(std::move(*entry));
  if (!Exists(directory)) return;  // It was aged out meanwhile.
  // Aging leaves a directory in which the user has put something.
  const Result<EventFiles> files = ListEventFiles(directory);
  if (files && files->own.empty() && files->has_others) return;
  model::Problem problem{directory, Within(kManifestFile, entry.error()).message};
  // The manifest only repeats what the tables say.
  if (const auto process = LoadProcess(directory, recorder::Parts::kTables)) {
    findings.dumps.push_back(EntryOf(*process));
    problem.rank = process->rank;
    problem.message += "; the rest of the dump is readable";
  }
  findings.problems.push_back(std::move(problem));
}

void ReadTrace(const fs::path& directory, Findings& findings) {
  const Result<std::vector<fs::path>> children = Subdirectories(directory);
  if (!children) {
    if (Exists(directory)) findings.problems.push_back({directory, children.error().message});
    return;
  }
  for (const fs::path& child : *children) {
    if (IsEventDirectoryName(child.filename().native())) ReadEvent(child, findings);
  }
}

bool MayHaveDumpsSince(const fs::path& trace, model::TimeNs since) {
  constexpr time_t kClockDifferenceSeconds = 3600;  // To a file server.
  const auto status = since == 0 ? std::nullopt : StatusOf(trace);
  return !status || status->st_mtime + kClockDifferenceSeconds >= since / 1'000'000'000;
}

// The directories at and below some paths that hold dumps.
struct Search {
  std::vector<fs::path> traces;
  std::vector<fs::path> events;
  std::vector<model::Problem> problems;

  Status Enter(const fs::path& directory, int depth) {
    const Result<std::vector<fs::path>> children = Subdirectories(directory);
    if (!children) return children.error();
    for (const fs::path& child : *children) {
      const std::string name = child.filename();
      if (IsEventDirectoryName(name)) {
        events.push_back(child);
      } else if (IsTraceDirectoryName(name)) {
        traces.push_back(child);
      } else if (depth < kMostFoldersAboveTraces) {
        // Other users' folders are closed, and that is no problem.
        const Status entered = Enter(child, depth + 1);
        if (!entered && name == kTracesFolder) problems.push_back({child, entered.error().message});
      }
    }
    return Ok{};
  }

  Status Add(fs::path path) {
    if (!path.has_filename() && path.has_relative_path()) path = path.parent_path();
    std::error_code error;
    // It may have been renamed, or be given as ".".
    if (fs::is_directory(path, error) &&
        (IsEventDirectoryName(path.filename().native()) ||
         fs::exists(path / BinaryFileName(kStoredLayers.front()), error))) {
      events.push_back(path);
      return Ok{};
    }
    return Enter(path, 0);
  }
};

}  // namespace

Result<Catalog> Scan(const std::vector<fs::path>& paths, model::TimeNs since) {
  Search search;
  size_t failures = 0;
  for (const fs::path& path : paths) {
    const Status added = search.Add(path);
    if (added) continue;
    if (++failures == paths.size()) {
      return Within("cannot read " + model::Printable(path.native()), added.error());
    }
    search.problems.push_back({path, added.error().message});
  }

  const size_t traces = search.traces.size();
  std::vector<Findings> findings(traces + search.events.size());
  ForEachInParallel(findings.size(), [&](size_t index) {
    if (index < traces) {
      if (MayHaveDumpsSince(search.traces[index], since))
        ReadTrace(search.traces[index], findings[index]);
    } else {
      ReadEvent(search.events[index - traces], findings[index]);
    }
  });
  std::vector<DumpEntry> dumps;
  dumps.reserve(findings.size());
  for (Findings& some : findings) {
    MoveTo(dumps, some.dumps);
    MoveTo(search.problems, some.problems);
  }
  return Catalog{GroupIntoJobs(std::move(dumps)), std::move(search.problems)};
}

}  // namespace uctrace::store
