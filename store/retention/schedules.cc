// Bounds the `schedule` directories of a process that is dumped again and again.
#include <algorithm>
#include <map>
#include <tuple>

#include "store/format/layout.h"
#include "store/listing.h"
#include "store/retention/removal.h"
#include "store/store.h"

namespace uctrace::store {

namespace fs = std::filesystem;

Status AgeSchedules(const fs::path& trace_directory, size_t limit) {
  Result<std::vector<std::string>> names = NamesIn(trace_directory);
  if (!names) return Ok{};
  std::erase_if(*names, [](const std::string& name) { return !name.starts_with(kSchedulePrefix); });
  if (names->size() <= limit) return Ok{};

  std::vector<DumpEntry> schedules;
  for (const std::string& name : *names) {
    std::optional<OwnDump> dump = ReadOwnDump(trace_directory / name);
    if (dump) schedules.push_back(std::move(dump->entry));
  }
  // Not by name, whose time is local and so may step back.
  std::ranges::sort(schedules, {},
                    [](const DumpEntry& dump) { return std::tie(dump.time, dump.directory); });
  std::map<int32_t, std::pair<const DumpEntry*, const DumpEntry*>> first_and_newest;
  for (const DumpEntry& schedule : schedules) {
    first_and_newest.try_emplace(schedule.pid, &schedule, nullptr).first->second.second = &schedule;
  }
  // A program that asks for many dumps must not push out the stacks of its stall.
  std::map<int32_t, const DumpEntry*> newest_stacks;
  for (const DumpEntry& schedule : schedules) {
    if (schedule.has_stacks) newest_stacks[schedule.pid] = &schedule;
  }
  Status result = Ok{};
  size_t left = schedules.size();
  for (const DumpEntry& schedule : schedules) {
    if (left <= limit) break;
    const auto [first, newest] = first_and_newest[schedule.pid];
    if (&schedule == first || &schedule == newest || &schedule == newest_stacks[schedule.pid])
      continue;
    if (Status removed = RemoveDumps({schedule.directory}); !removed) result = std::move(removed);
    --left;
  }
  return result;
}

}  // namespace uctrace::store
