// A job in a few words, from its manifests alone.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "cli/print/output.h"
#include "jobs/jobs.h"
#include "store/store.h"

namespace uctrace::cli {

struct JobSummary {
  std::string program;  // File names: "lmp", or "ocean, ice".
  size_t processes = 0;
  size_t ranks = 0;  // Those with a dump.
  size_t hosts = 0;
  std::string size;  // "4 ranks", "3 of 4 ranks", "2 processes".
  // What happened, not whose fault it was: "rank 1 killed by SIGSEGV; ranks 0,2-3 killed by ...".
  std::string ending;
  std::optional<model::TraceSummary> trace;  // Of all processes together, if any is traced.
};

JobSummary Summarize(const store::JobEntry& job);

// "1200 events", or "1200 of 1500 events".
std::string KeptText(const model::TraceSummary& trace);

// The line that names the job above a command's tables. A `start` of 0 stands for the earliest
// time that any host gives.
void PrintHeading(const jobs::LoadedJob& selected, Output& out, model::TimeNs start = 0);

}  // namespace uctrace::cli
