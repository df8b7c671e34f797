#include "analysis/timeline.h"

#include <algorithm>
#include <map>

namespace uctrace::analysis {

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
  coverage.complete_since = WholeSince(process);
  return coverage;
}

std::optional<model::TimeNs> WholeSince(const model::Process& process) {
  if (process.events.empty() || process.losses.overwritten == 0) return std::nullopt;

  // A long call is written when it returns, so the oldest time in a ring says little. Its oldest
  // record does: all that happened after that one was written is there.
  std::map<uint16_t, const model::Event*> oldest;
  for (const model::Event& event : process.events) {
    const model::Event*& held = oldest[event.thread];
    if (held == nullptr || event.position < held->position) held = &event;
  }
  model::TimeNs since = process.events.front().time;
  for (const auto& [thread, event] : oldest) {
    if (event->position == 0) continue;
    model::TimeNs written = event->time;
    if (__builtin_add_overflow(written, event->duration, &written)) continue;
    since = std::max(since, written);
  }
  return since;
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
