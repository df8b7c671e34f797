// Lifetime totals of the application's points and regions. They are exact also after the rings have
// wrapped.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// One label's values, or durations in nanoseconds, over all threads of these processes.
struct LabelStatistics {
  std::vector<ProcessIndex> processes;
  std::string_view label;   // It points into the job.
  model::LabelTotal total;  // Its `label` and `thread` mean nothing.

  double Sum() const { return total.mean * static_cast<double>(total.count); }
  // The mean of the squared deviations: all values are known, so they are no sample.
  double Variance() const {
    return total.count == 0 ? 0 : total.squares / static_cast<double>(total.count);
  }
};

// One for each process and label of this kind, in that order.
std::vector<LabelStatistics> CountLabels(const model::Job& job,
                                         const std::vector<ProcessIndex>& processes, OpKind kind);

// One for each label. Regions with most time come first, and points with the highest count.
std::vector<LabelStatistics> SummarizeLabels(const std::vector<LabelStatistics>& rows);

// Those that have begun and not ended, the outermost first. They have no `processes`.
std::vector<LabelStatistics> OpenRegionsOf(const model::Process& process);

// The same, safe to print: "step > solve (3 times)". Empty if no region is open.
std::string OpenRegionsText(const model::Process& process);

}  // namespace uctrace::analysis
