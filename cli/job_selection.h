// Which job a reading command is about: PATH and --job.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/command.h"
#include "model/job.h"
#include "store/store.h"

namespace uctrace::cli {

struct SelectedJob {
  store::JobEntry entry;
  model::Job job;
  size_t jobs_passed_over = 0;  // Older ones, if no --job was given.
};

class JobSelection {
 public:
  void Declare(Options& options, const std::string& job_help = "The job (default: the newest)");

  const std::string& id() const { return id_; }

  // Reads PATH, or else the work paths that this user's dumps go to.
  Result<store::Catalog> Scan() const;

  // Directories that belong to no known job count as problems of this one, as they may be its.
  Result<SelectedJob> Load(const store::LoadOptions& options = {}) const;

 private:
  std::optional<std::filesystem::path> path_;
  std::string id_;
};

// UCTRACE_WORK_PATH, else $HOME/uctrace.
Result<std::filesystem::path> DefaultWorkPath();

}  // namespace uctrace::cli
