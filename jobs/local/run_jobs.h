// The jobs that one `uctrace-ctl run` has started, from what its daemon reports.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/requests.h"
#include "store/store.h"

namespace uctrace::jobs {

using model::Reports;

struct Run {
  std::string id;
  std::filesystem::path work_path;
  model::TimeNs start_time = 0;
};

// Oldest first. `complete` is false if dumps may have been written that `reports` do not know of.
std::vector<store::JobEntry> JobsOf(const Run& run, const Reports& reports, bool complete);

// Those with neither a dump nor a place among `others`.
std::vector<int32_t> UnrecordedRanks(const store::JobEntry& job, const Reports& others);

// With the tables of its processes that still live.
Result<model::Job> LoadWithLiving(const store::JobEntry& entry, const Reports& living);

}  // namespace uctrace::jobs
