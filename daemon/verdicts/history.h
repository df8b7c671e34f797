// The node's rows of jobs, in SQLite. Any thread may call it.
#pragma once

#include <memory>
#include <mutex>

#include "daemon/host/config.h"
#include "model/job_row.h"

struct sqlite3;

namespace uctrace::daemon {

class History {
 public:
  explicit History(const LiveConfig& config) : config_(config) {}

  // Opens the file that the settings name, in place of the one before. One that is corrupt is set
  // aside. Returns whether it is new. A private daemon keeps no rows.
  bool Open();

  // It replaces an earlier row of that job.
  void Put(const model::JobRow& row);
  // The verdict of a job that had one while it ran; else empty.
  std::string LiveVerdictOf(uint32_t uid, const std::string& key);

  // Root gets all users' rows.
  Result<model::JobPage> Page(uint32_t uid, const model::JobFilter& filter, int64_t page);

 private:
  Result<bool> TryOpen(const std::filesystem::path& file);
  Status Prune();

  const LiveConfig& config_;
  std::mutex mutex_;
  std::filesystem::path file_;
  std::shared_ptr<sqlite3> database_;
  int puts_ = 0;
};

}  // namespace uctrace::daemon
