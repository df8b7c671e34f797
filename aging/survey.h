// What a keeper finds in its user's work path.
#pragma once

#include <filesystem>
#include <vector>

#include "aging/aging.h"

namespace uctrace::aging {

struct Holding {
  uint64_t fingerprint = 0;
  std::vector<std::filesystem::path> directories;
};

struct Survey {
  std::vector<Job> jobs;          // By their starts. Those that still have a segment are spared.
  std::vector<Holding> holdings;  // One for each job.
  std::vector<std::filesystem::path> empty_directories;  // Each before the one that it lies in.
  uint64_t dumps_of_other_hosts = 0;
};

// Notes this host's trace directories that have no note, unless that has been done before.
void AdoptTraces(const std::filesystem::path& work_path);

// Only reads. A work path that does not exist has no jobs.
Result<Survey> TakeSurvey(const std::filesystem::path& work_path, Reach reach, model::TimeNs now);

}  // namespace uctrace::aging
