#include "analysis/totals/timeline.h"

#include <algorithm>
#include <map>

#include "model/annotations.h"

namespace uctrace::analysis {

std::optional<model::TimeNs> WholeSince(const model::Process& process) {
  const bool traced = process.dump.trace.has_value();
  if (process.losses.overwritten == 0 && !traced) return std::nullopt;

  // A long call is written when it returns, so the oldest time in a ring says little. Its oldest
  // record does: all that happened after that one was written is there.
  std::map<uint16_t, const model::Event*> oldest;
  for (const model::Event& event : process.events) {
    if (event.layer == Layer::kApplication) continue;
    const model::Event*& held = oldest[event.thread];
    if (held == nullptr || event.position < held->position) held = &event;
  }
  std::optional<model::TimeNs> since;
  for (const auto& [thread, event] : oldest) {
    if (event->position != 0) since = std::max(since.value_or(0), model::WrittenAt(*event));
  }
  // All that is left of a ring may be unreadable.
  if (!since && !oldest.empty() && process.label_totals.empty() && process.losses.overwritten > 0) {
    return process.events.front().time;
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
