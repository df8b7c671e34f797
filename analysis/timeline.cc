#include "analysis/timeline.h"

#include <algorithm>
#include <map>

#include "model/annotations.h"

namespace uctrace::analysis {
namespace {

std::optional<model::TimeNs> SinceWhenWhole(const model::Process& process, bool with_marks) {
  if (process.losses.overwritten == 0) return std::nullopt;

  // A long call is written when it returns, so the oldest time in a ring says little. Its oldest
  // record does: all that happened after that one was written is there.
  std::map<uint64_t, const model::Event*> oldest;
  for (const model::Event& event : process.events) {
    const bool is_mark = process.op(event.op).kind != OpKind::kObjectRecord;
    if (event.layer == Layer::kApplication && !(with_marks && is_mark)) continue;
    const model::Event*& held = oldest[model::RingOf(event)];
    if (held == nullptr || event.position < held->position) held = &event;
  }
  std::optional<model::TimeNs> since;
  for (const auto& [ring, event] : oldest) {
    if (event->position != 0) since = std::max(since.value_or(0), model::WrittenAt(*event));
  }
  // All that is left of a ring may be unreadable.
  if (!since && !oldest.empty() && process.label_totals.empty()) return process.events.front().time;
  return since;
}

}  // namespace

Timeline::Timeline(const model::Job& job) : job_(job) {
  for (ProcessIndex process = 0; process < job.processes.size(); ++process) {
    remaining_ += job.processes[process].events.size();
    Queue(process, 0);
  }
}

void Timeline::Queue(ProcessIndex process, size_t event) {
  const auto& events = job_.processes[process].events;
  if (event < events.size()) cursors_.push({events[event].time, process, event});
}

std::optional<TimelineEntry> Timeline::Next() {
  if (cursors_.empty()) return std::nullopt;
  const Cursor cursor = cursors_.top();
  cursors_.pop();
  Queue(cursor.process, cursor.event + 1);
  --remaining_;
  return TimelineEntry{cursor.process, &job_.processes[cursor.process].events[cursor.event]};
}

std::optional<TimeSpan> Timeline::Span() const {
  if (cursors_.empty()) return std::nullopt;
  TimeSpan span{cursors_.top().time, cursors_.top().time};
  for (const model::Process& process : job_.processes) {
    if (!process.events.empty()) span.end = std::max(span.end, process.events.back().time);
  }
  return span;
}

Coverage CoverageOf(const model::Job& job, ProcessIndex index) {
  const model::Process& process = job.processes[index];
  Coverage coverage = {.process = index, .overwritten = process.losses.overwritten};
  if (process.events.empty()) return coverage;
  coverage.first = process.events.front().time;
  coverage.last = process.events.back().time;
  coverage.complete_since = SinceWhenWhole(process, /*with_marks=*/true);
  return coverage;
}

std::optional<model::TimeNs> WholeSince(const model::Process& process) {
  return SinceWhenWhole(process, /*with_marks=*/false);
}

TimeSpan SpanOf(const model::Job& job) {
  TimeSpan span;
  for (const model::Process& process : job.processes) {
    const model::Dump& dump = process.dump;
    if (span.start == 0 || process.start_time < span.start) span.start = process.start_time;
    span.end =
        std::max(span.end, dump.death && dump.death->time != 0 ? dump.death->time : dump.time);
  }
  return span;
}

}  // namespace uctrace::analysis
