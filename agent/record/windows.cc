#include "agent/record/windows.h"

#include <algorithm>
#include <span>

#include "recorder/digest.h"

namespace uctrace::agent {
namespace {

constexpr uint64_t kShortestWindow = 1 << 26;  // Some tens of milliseconds.

abi::WindowRow SumOfSites(const Thread& thread) {
  abi::WindowRow sum{};
  for (const ListedSite* site = thread.newest_site; site != nullptr; site = site->older) {
    const abi::SiteRow& row = *site->row;
    sum.outside_ticks += row.outside_ticks;
    const OpInfo& op = kOps[row.op];
    // Calls that a library makes inside others have no time outside.
    if (row.outside_ticks == 0 || op.Has(kTraitPoll) || op.Has(kTraitAnyOf)) continue;
    const uint64_t weights = recorder::Mix(recorder::Mix(0, site->id), 0);
    sum.calls += row.count;
    sum.bytes += row.bytes;
    for (size_t i = 0; i < sum.mix.size(); ++i)
      sum.mix[i] += row.count * (weights >> (56 - 8 * i) & 0xff);
  }
  return sum;
}

// Of a full table. Moves the row that is missed least to the end of `by_time`.
void FreeOneRow(const abi::WindowRow* all, std::span<uint8_t> by_time) {
  const auto gap_without = [&](size_t at) {
    return all[by_time[at + 1]].time - all[by_time[at - 1]].time;
  };
  size_t least = 1;
  for (size_t at = 2; at + 1 < by_time.size(); ++at) {
    if (gap_without(at) < gap_without(least)) least = at;
  }
  std::ranges::rotate(by_time.subspan(least), by_time.subspan(least + 1).begin());
}

}  // namespace

void CloseWindow(Thread& thread) {
  Windows& windows = thread.windows;
  if (std::exchange(windows.due, UINT64_MAX) == 0 && thread.row->helper == 0) {
    windows.chunk = segment.TryAppend(abi::Table::kWindows, sizeof(abi::WindowRow),
                                      abi::kMostWindows, thread.slot);
  }
  if (windows.chunk == nullptr) return;
  auto* all = recorder::RowsOf<abi::WindowRow>(windows.chunk);
  const uint64_t newest = std::min<uint64_t>(windows.chunk->used, abi::kMostWindows - 1);
  if (newest == windows.chunk->used) {
    windows.by_time[newest] = static_cast<uint8_t>(newest);
  } else {
    FreeOneRow(all, windows.by_time);
  }
  abi::WindowRow& row = all[windows.by_time[newest]];
  abi::WindowRow sum = SumOfSites(thread);
  sum.time = std::max(thread.row->left_time, thread.row->poll_time);
  {
    const recorder::ScopedChange change(row.sequence);
    sum.sequence = row.sequence;
    row = sum;
  }
  recorder::Publish(windows.chunk->used, newest + 1);
  const uint64_t age = sum.time - all[windows.by_time[0]].time;
  windows.due = sum.time + std::max(kShortestWindow, age / abi::kMostWindows);
}

}  // namespace uctrace::agent
