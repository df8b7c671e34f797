// What is remembered of a job once its dumps are gone.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "model/event.h"
#include "model/fields.h"

namespace uctrace::model {

inline constexpr char kHealthy[] = "healthy";
inline constexpr char kInconclusive[] = "inconclusive";
inline constexpr std::array kVerdicts = {
    "unreachable",         "mpi-error",   "crash",       "early-exit",
    "collective-mismatch", "deadlock",    "absent-rank", "killed",
    "error-exit",          kInconclusive, kHealthy};

// proto/daemon.proto explains each field.
struct JobRow {
  std::string key;
  std::string id;
  uint32_t uid = 0;
  std::string user;
  std::string program;
  std::string launcher;
  std::string hosts;
  TimeNs start_time = 0;
  TimeNs end_time = 0;
  int32_t world_size = 0;
  int32_t ranks = 0;
  int32_t cores_per_rank = 1;
  bool running = false;
  bool failed = false;
  bool whole = false;
  std::string ending;
  std::string verdict;
  std::string culprit_hosts;
  std::string site;
  std::string headline;
};
UCTRACE_FIELDS(JobRow, key, id, uid, user, program, launcher, hosts, start_time, end_time,
               world_size, ranks, cores_per_rank, running, failed, is_whole, ending, verdict,
               culprit_hosts, site, headline)

using JobRows = std::vector<JobRow>;

struct JobFilter {
  bool failed = false;
  TimeNs since = 0;  // It had not ended before.
  std::string user;  // Empty for all.

  bool Admits(const JobRow& row) const {
    return (row.failed || !failed) && (row.running || row.end_time >= since) &&
           (user.empty() || user == row.user || user == std::to_string(row.uid));
  }
  bool AdmitsAll() const { return !failed && since == 0 && user.empty(); }
};

// A part of the rows that a filter admits, newest first.
struct JobPage {
  JobRows rows;
  int64_t next = 0;  // Asks for the following part; 0 after the last.
};

}  // namespace uctrace::model
