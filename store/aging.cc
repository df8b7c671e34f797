// Bounds the `schedule` directories of a process that is dumped again and again.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>

#include "model/text.h"
#include "store/file.h"
#include "store/layout.h"
#include "store/store.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

struct Schedule {
  fs::file_time_type written;  // The name's time is local, and so may step back.
  fs::path path;
  std::string pid;
};

std::vector<Schedule> OldestFirst(const fs::path& trace_directory) {
  std::vector<Schedule> schedules;
  std::error_code error;
  for (fs::directory_iterator entry(trace_directory, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kSchedulePrefix) || !IsEventDirectoryName(name)) continue;
    if (entry->is_symlink(error)) continue;
    const fs::file_time_type written = fs::last_write_time(entry->path() / kManifestFile, error);
    if (!error) schedules.push_back({written, entry->path(), name.substr(0, name.rfind('_'))});
  }
  std::ranges::sort(schedules, {}, [](const Schedule& s) { return std::tie(s.written, s.path); });
  return schedules;
}

// It leaves its place first, so that no reader meets half a directory.
Status Remove(const fs::path& directory) {
  std::string aside = (directory.parent_path().parent_path() / kStagingPrefix).string() + "XXXXXX";
  if (mkdtemp(aside.data()) == nullptr) return SystemError(errno);
  std::error_code moved;
  std::error_code removed;
  fs::rename(directory, aside, moved);
  fs::remove_all(aside, removed);
  if (moved && moved.value() != ENOENT) return SystemError(moved.value());
  if (removed) return SystemError(removed.value());
  return Ok{};
}

}  // namespace

Status AgeSchedules(const fs::path& trace_directory, size_t limit) {
  const std::vector<Schedule> schedules = OldestFirst(trace_directory);
  std::map<std::string, std::pair<const Schedule*, const Schedule*>> first_and_newest;
  for (const Schedule& schedule : schedules) {
    first_and_newest.try_emplace(schedule.pid, &schedule, nullptr).first->second.second = &schedule;
  }
  size_t left = schedules.size();
  for (const Schedule& schedule : schedules) {
    if (left <= limit) break;
    const auto [first, newest] = first_and_newest[schedule.pid];
    if (&schedule == first || &schedule == newest) continue;
    if (const Status removed = Remove(schedule.path); !removed) {
      return Within("cannot remove " + model::Printable(schedule.path.native()), removed.error());
    }
    --left;
  }
  return Ok{};
}

}  // namespace uctrace::store
