#include "jobs/history/merged_history.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace uctrace::jobs {
namespace {

using analysis::ProcessIndex;
using model::Gap;
using model::TimeNs;
using Company = store::ProcessHistory::Company;

constexpr size_t kFewProcesses = 16;
constexpr uint64_t kWidening = 8;
constexpr uint64_t kMostTimes = 1 << 16;

}  // namespace

MergedHistory::MergedHistory(JobHistory& history, const std::vector<ProcessIndex>& chosen)
    : history_(history) {
  const Company company = chosen.size() > kFewProcesses ? Company::kAmongMany : Company::kAlone;
  for (const ProcessIndex index : chosen) {
    std::optional<store::ProcessHistory> opened = history.Open(index, company);
    if (!opened) continue;
    store::HistoryOutline outline = history.OutlineOf(index, *opened);
    analysis::Coverage coverage{index, history.job().processes[index].losses.overwritten,
                                outline.first, outline.last};
    for (const Gap& gap : outline.gaps) {
      gaps_.push_back({index, gap});
      coverage.complete_since = std::max(coverage.complete_since.value_or(0), gap.end);
    }
    coverage_.push_back(coverage);
    cursors_.push_back({index, std::move(*opened), std::move(outline.stretches)});
  }
}

void MergedHistory::Seek(Cursor& cursor) const {
  history_.Seek(cursor.process, cursor.history, window_);
  cursor.piece = {};
  cursor.gap = cursor.event = 0;
}

// Leaves only the admitted events in the piece.
bool MergedHistory::ReadPiece(Cursor& cursor) {
  cursor.gap = cursor.event = 0;
  store::HistoryPiece& piece = cursor.piece;
  if (!history_.Next(cursor.process, cursor.history, piece)) return false;
  std::erase_if(piece.events, [&](const model::Event& event) {
    return event.time < window_.start || !admits_(cursor.process, event);
  });
  if (cursors_.size() > kFewProcesses) piece.events.shrink_to_fit();
  for (const Gap& gap : piece.gaps) {
    const auto same = [&](const ProcessGap& known) {
      return known.process == cursor.process && known.gap.cause == gap.cause &&
             known.gap.thread == gap.thread && known.gap.position == gap.position;
    };
    if (gap.cause == model::GapCause::kDamaged && std::ranges::none_of(gaps_, same)) {
      gaps_.push_back({cursor.process, gap});
    }
  }
  return true;
}

// If there are enough, the window shrinks to the `last`, or each process would hold a whole block.
uint64_t MergedHistory::CountAdmitted(uint64_t last) {
  uint64_t count = 0;
  std::map<TimeNs, uint64_t> newest;
  const auto add = [&](const model::Event& event) {
    if (count >= last && event.time < newest.begin()->first) return;
    ++newest[event.time];
    if (++count - newest.begin()->second >= last) count -= newest.extract(newest.begin()).mapped();
  };
  for (Cursor& cursor : cursors_) {
    for (Seek(cursor); ReadPiece(cursor);) {
      if (last > kMostTimes) {
        count += cursor.piece.events.size();
      } else {
        std::ranges::for_each(cursor.piece.events, add);
      }
    }
    cursor.piece = {};
    if (count >= last && !newest.empty()) window_.start = newest.begin()->first;
  }
  return count;
}

// Reaches back from the end, further each time, until there are enough. Returns how many there are.
uint64_t MergedHistory::NarrowToLast(uint64_t last) {
  std::vector<store::HistoryOutline::Stretch> stretches;
  for (const Cursor& cursor : cursors_) {
    std::ranges::copy_if(cursor.stretches, std::back_inserter(stretches),
                         [&](const auto& stretch) { return stretch.start <= window_.end; });
  }
  std::ranges::sort(stretches, std::greater(), &store::HistoryOutline::Stretch::start);
  const TimeNs since = window_.start;
  uint64_t records = 0;
  uint64_t wanted = last;
  for (const store::HistoryOutline::Stretch& stretch : stretches) {
    if (stretch.start <= since) break;
    if ((records += stretch.records) < wanted) continue;
    window_.start = stretch.start;
    if (const uint64_t count = CountAdmitted(last); count >= last) return count;
    wanted = records * kWidening;
  }
  window_.start = since;
  return CountAdmitted(last);
}

void MergedHistory::Queue(size_t index) {
  Cursor& cursor = cursors_[index];
  const store::HistoryPiece& piece = cursor.piece;
  while (cursor.gap == piece.gaps.size() && cursor.event == piece.events.size()) {
    if (!ReadPiece(cursor)) return;
  }
  TimeNs time = cursor.event < piece.events.size() ? piece.events[cursor.event].time : INT64_MAX;
  if (cursor.gap < piece.gaps.size()) time = std::min(time, piece.gaps[cursor.gap].end);
  turns_.emplace(time, index);
}

void MergedHistory::Select(Admits admits, analysis::TimeSpan window, uint64_t last) {
  admits_ = std::move(admits);
  window_ = window;
  uint64_t records = 0;
  TimeNs latest = 0;
  for (size_t index = 0; index < cursors_.size(); ++index) {
    for (const auto& stretch : cursors_[index].stretches) records += stretch.records;
    latest = std::max(latest, coverage_[index].last);
  }
  const uint64_t count = last < records ? NarrowToLast(last) : 0;
  for (size_t index = 0; index < cursors_.size(); ++index) {
    Seek(cursors_[index]);
    Queue(index);
  }
  for (uint64_t surplus = count - std::min(count, last); surplus > 0;) {
    const std::optional<Entry> entry = Next();
    surplus = !entry ? 0 : surplus - (entry->event != nullptr ? 1 : 0);
  }
  if (taken_) Queue(*std::exchange(taken_, std::nullopt));
  if (turns_.empty()) return;
  span_ = {turns_.top().first, std::max(turns_.top().first, std::min(latest, window.end))};
}

std::optional<MergedHistory::Entry> MergedHistory::Next() {
  if (taken_) Queue(*std::exchange(taken_, std::nullopt));
  if (turns_.empty()) return std::nullopt;
  taken_ = turns_.top().second;
  turns_.pop();
  Cursor& cursor = cursors_[*taken_];
  store::HistoryPiece& piece = cursor.piece;
  if (cursor.gap < piece.gaps.size())
    return Entry{cursor.process, nullptr, &piece.gaps[cursor.gap++]};
  return Entry{cursor.process, &piece.events[cursor.event++]};
}

}  // namespace uctrace::jobs
