// A job as one HTML page that needs nothing else. docs/report.md describes it, and web/ draws it.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnosis.h"
#include "analysis/event_source.h"
#include "model/result.h"

namespace uctrace::exports {

struct ReportOptions {
  // What the page's heading says beside the job's id.
  std::string program;
  std::string ending;

  // So many events are held one by one, of these processes and between these times. All others
  // are held as sums over steps of time.
  size_t events = 800'000;
  std::vector<analysis::ProcessIndex> processes;
  model::TimeNs since = std::numeric_limits<model::TimeNs>::min();
  model::TimeNs until = std::numeric_limits<model::TimeNs>::max();

  // Calls work(0) to work(count - 1), on as many threads as it likes.
  std::function<void(size_t count, const std::function<void(size_t)>& work)> for_each;
  std::function<void(uint64_t events_read)> advance;  // Called from those threads.
};

struct Report {
  std::string page;
  uint64_t events = 0;  // That were read.
  uint64_t single_events = 0;
};

// Fails in a build that had no npm to bundle the page with.
Status CheckReportIsBuilt();

// The job's tables and the events of `source` must have been corrected by `clocks`.
Result<Report> MakeReport(const model::Job& job, const analysis::Diagnosis& diagnosis,
                          analysis::EventSource& source, const analysis::Clocks& clocks,
                          const ReportOptions& options);

}  // namespace uctrace::exports
