// Which job a reading command is about: PATH and --job.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.h"
#include "model/job.h"
#include "store/store.h"

namespace uctrace::cli {

struct SelectedJob {
  store::JobEntry entry;
  model::Job job;
  size_t jobs_passed_over = 0;  // Older ones, if no --job was given.
};

class LiveJobs;

// When a job that runs on this node is dumped afresh before it is read.
enum class Refresh : uint8_t { kWithoutPath, kAlsoAtPath };  // If PATH is its work path.

class JobSelection {
 public:
  void Declare(Options& options, const std::string& job_help = "The job (default: the newest)");

  const std::string& id() const { return id_; }

  // Reads PATH, or else the work paths that this user's dumps go to. Then the processes on this
  // node are among the jobs' dumps, marked as `live`.
  Result<store::Catalog> Scan() const;

  // Directories that belong to no known job count as problems of this one, as they may be its.
  Result<SelectedJob> Load(const store::LoadOptions& options = {},
                           Refresh refresh = Refresh::kWithoutPath) const;

 private:
  Result<store::Catalog> ScanWith(const LiveJobs& live,
                                  std::vector<std::filesystem::path> more = {}) const;

  std::string path_;  // Empty if none was given.
  std::string id_;
};

}  // namespace uctrace::cli
