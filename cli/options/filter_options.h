// Values of the options that choose processes and events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/event_filter.h"
#include "analysis/totals/timeline.h"
#include "cli/command.h"

namespace uctrace::cli {

// "3", "0,2-511".
ValueParser IntoNumbers(analysis::NumberSet& target);

// "a", "a,b".
ValueParser IntoWords(std::vector<std::string>& target);

// A whole number from 1.
ValueParser IntoCount(size_t& target);

// --layer. Which names there are is known only once the job is loaded.
void DeclareLayers(Options& options, analysis::LayerSet& layers);
Status CheckLayers(const model::Job& job, const analysis::LayerSet& layers);

// --rank and --pid.
void DeclareProcessFilter(Options& options, analysis::ProcessFilter& filter);

// Fails if the filter leaves no process.
Result<std::vector<analysis::ProcessIndex>> ChooseProcesses(const model::Job& job,
                                                            const analysis::ProcessFilter& filter);

// An instant as typed, which may be relative to a job.
class TimePoint {
 public:
  // "2.5s" after the job's start, "-100ms" before its end, or in local time "14:03:07.250",
  // "2026-12-25 14:03:07.250".
  static Result<TimePoint> Parse(std::string_view text);

  model::TimeNs In(const analysis::TimeSpan& job) const;

 private:
  enum class Base : uint8_t { kEpoch, kJobStart, kJobEnd, kMidnight };

  TimePoint(Base base, model::DurationNs offset) : base_(base), offset_(offset) {}

  Base base_;
  model::DurationNs offset_;
};

ValueParser IntoTime(std::optional<TimePoint>& target);

}  // namespace uctrace::cli
