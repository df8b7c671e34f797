// What stretch of time a job and its events cover.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

struct TimeSpan {
  model::TimeNs start = 0;
  model::TimeNs end = 0;
};

// What is kept of a process's history.
struct Coverage {
  ProcessIndex process = 0;
  uint64_t overwritten = 0;
  model::TimeNs first = 0;  // Of its events; 0 if it has none.
  model::TimeNs last = 0;
  // From here on no thread's events are missing. Empty if none are.
  std::optional<model::TimeNs> complete_since;
};

// As complete_since, of Process::events without the application's own.
std::optional<model::TimeNs> WholeSince(const model::Process& process);

// From the first process's start to the last one's death, or to its dump if it lived.
TimeSpan SpanOf(const model::Job& job);

}  // namespace uctrace::analysis
