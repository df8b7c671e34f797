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

struct FreshCatalog {
  store::Catalog catalog;
  std::string id;  // Of the selected job, if it has been dumped; else as it was given.
};

class JobSelection {
 public:
  JobSelection() = default;
  explicit JobSelection(std::string id, std::string path = "")
      : path_(std::move(path)), id_(std::move(id)) {}

  void Declare(Options& options, const std::string& job_help = "The job (default: the newest)");

  const std::string& id() const { return id_; }
  bool has_path() const { return !path_.empty(); }

  // Reads PATH, or else the work paths that this user's dumps go to. Then the processes on this
  // node are among the jobs' dumps, marked as `live`.
  Result<store::Catalog> Scan() const;

  // Directories that belong to no known job count as problems of this one, as they may be its.
  Result<SelectedJob> Load(const store::LoadOptions& options = {},
                           Refresh refresh = Refresh::kWithoutPath) const;

  // The two halves of that.
  Result<FreshCatalog> ScanAfresh(Refresh refresh) const;
  Result<SelectedJob> Load(const FreshCatalog& fresh, const store::LoadOptions& options) const;

 private:
  Result<store::Catalog> ScanWith(const LiveJobs& live,
                                  std::vector<std::filesystem::path> more = {}) const;

  std::string path_;  // Empty if none was given.
  std::string id_;
};

}  // namespace uctrace::cli
