// A job in a few words, from its manifests alone.
#pragma once

#include "model/job_row.h"
#include "store/store.h"

namespace uctrace::store {

struct JobSummary {
  std::string program;  // File names: "lmp", or "ocean, ice".
  size_t processes = 0;
  size_t ranks = 0;  // Those with a dump.
  std::vector<std::string> hosts;
  std::string size;  // "4 ranks", "3 of 4 ranks", "2 processes".
  // What happened, not whose fault it was: "rank 1 killed by SIGSEGV; ranks 0,2-3 killed by ...".
  std::string ending;
  std::optional<model::TraceSummary> trace;  // Of all processes together, if any is traced.
};

JobSummary Summarize(const JobEntry& job);

// Without the user's name. It has a verdict if all its processes ended well, or a daemon has
// announced one.
model::JobRow RowOf(const JobEntry& job);

}  // namespace uctrace::store
