// The events of all processes in one order of time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <queue>
#include <vector>

#include "analysis/links.h"
#include "model/job.h"

namespace uctrace::analysis {

struct TimeSpan {
  model::TimeNs start = 0;
  model::TimeNs end = 0;
};

struct TimelineEntry {
  ProcessIndex process = 0;
  const model::Event* event = nullptr;
};

// Merges as it is read. Each process's own order is kept, and a tie goes to the lower process.
class Timeline {
 public:
  explicit Timeline(const model::Job& job);

  std::optional<TimelineEntry> Next();
  size_t remaining() const { return remaining_; }

  // From the next event to the last. Empty if none remains.
  std::optional<TimeSpan> Span() const;

 private:
  struct Cursor {
    model::TimeNs time;
    ProcessIndex process;
    size_t event;

    auto operator<=>(const Cursor&) const = default;
  };

  void Queue(ProcessIndex process, size_t event);

  const model::Job& job_;
  std::priority_queue<Cursor, std::vector<Cursor>, std::greater<>> cursors_;
  size_t remaining_ = 0;
};

// What a process's rings still hold.
struct Coverage {
  ProcessIndex process = 0;
  uint64_t overwritten = 0;
  model::TimeNs first = 0;  // Of its events; 0 if it has none.
  model::TimeNs last = 0;
  // From here on no thread's events are missing. Empty if no ring has wrapped.
  std::optional<model::TimeNs> complete_since;
};

Coverage CoverageOf(const model::Job& job, ProcessIndex index);

// As complete_since, but without regard to the application's own events.
std::optional<model::TimeNs> WholeSince(const model::Process& process);

// From the first process's start to the last one's death, or to its dump if it lived.
TimeSpan SpanOf(const model::Job& job);

}  // namespace uctrace::analysis
