// What a helper finds in its user's work path.
#pragma once

#include <filesystem>
#include <vector>

#include "store/retention/aging.h"

namespace uctrace::aging {

struct Holding {
  uint64_t fingerprint = 0;
  std::vector<std::filesystem::path> directories;
};

struct Survey {
  std::vector<Job> jobs;          // By their starts. Those that may get more dumps are spared.
  std::vector<Holding> holdings;  // One for each job.
  std::vector<std::filesystem::path> empty_directories;  // Each before the one that it lies in.
  uint64_t dumps_of_other_hosts = 0;
};

// Only reads. A work path that does not exist has no jobs. Each job has the dumps of all its hosts.
Result<Survey> TakeSurvey(const std::filesystem::path& work_path, bool only_this_host,
                          model::TimeNs now);

// For a failure that finds the disk or the quota full. Returns how many of `count` it has removed.
size_t RemoveOldestHealthyJobs(const std::filesystem::path& work_path, size_t count);

}  // namespace uctrace::aging
