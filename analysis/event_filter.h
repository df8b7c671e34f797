// Chooses processes and events.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// In every filter, an empty list lets all through and any entry of a list is enough.

// Ranks or process ids.
struct NumberSet {
  std::vector<std::pair<int32_t, int32_t>> ranges;  // First and last.

  bool Admits(std::optional<int32_t> number) const;
};

struct ProcessFilter {
  NumberSet ranks;
  NumberSet pids;
};

std::vector<ProcessIndex> SelectProcesses(const model::Job& job, const ProcessFilter& filter);

// By name and without regard to case, since only a job's segments know all of its layers.
struct LayerSet {
  std::vector<std::string> names;

  bool Admits(std::string_view layer) const;
};

// Those that the job's agents could record.
std::vector<std::string> LayersOf(const model::Job& job);

struct EventFilter {
  LayerSet layers;
  // Shell patterns, without regard to case.
  std::vector<std::string> names;
  std::vector<std::string> calls;  // Of the application's call that the event is, or belongs to.
  std::vector<std::string> transports;
  std::vector<std::string> labels;  // Of points and regions, or the names of trace objects.
  NumberSet peers;
  model::TimeNs since = std::numeric_limits<model::TimeNs>::min();
  model::TimeNs until = std::numeric_limits<model::TimeNs>::max();

  bool Admits(const LinkedEvent& linked) const;

  // A sentence for each pattern that no event of this job can fit, such as a misspelt one.
  std::vector<std::string> HopelessPatterns(const model::Job& job) const;
};

}  // namespace uctrace::analysis
