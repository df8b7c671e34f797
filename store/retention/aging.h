// Keeps what uctrace has written within its limits, by removing whole jobs.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "config/settings.h"
#include "os/helper.h"

namespace uctrace::aging {

// A helper: the helper that does, as one user, all that touches their files.
inline constexpr char kPruneRole[] = "uctraced-prune";
inline constexpr size_t kLongestAccount = 8 << 20;
int RunPruneHelper();

// One user's work path.
struct UserWorkPath {
  std::filesystem::path work_path;
  os::User owner;
};

// The places in a node's work path that this process may age: itself if it holds dumps, and the
// users' folders. It looks into none of them.
Result<std::vector<UserWorkPath>> PlacesIn(const std::filesystem::path& node_work_path);

using JobKey = std::pair<uint32_t, std::string>;  // A uid, and DumpEntry::job_key.

struct Request {
  config::Aging rules;
  // Each is held to rules.user.
  std::vector<UserWorkPath> places;
  // The node's work path, if any. It and each user's folder in it are held to rules.user, and all
  // of them together to rules.node and rules.min_free.
  std::filesystem::path node_work_path;
  // In a work path that nodes share: only the jobs that had a process on this host.
  bool only_this_host = false;
  bool takes_turns = false;  // Such a path is passed over while another host ages it.
  // Never removed. Neither is a job that still has a segment in /dev/shm.
  std::set<JobKey> spared;
  // A failed process's dump waits for room in node_work_path, so older failures may go for it.
  bool failure_waits = false;
  bool dry_run = false;
  std::string helper_program;                                   // The path of uctraced.
  std::chrono::milliseconds timeout = std::chrono::minutes(2);  // With each helper.
  std::function<bool()> cancelled;  // If set, asked a few times a second, on any thread.
};

enum class Cause : uint8_t {
  kKept,
  kAge,
  kUserJobs,
  kUserBytes,
  kNodeJobs,
  kNodeBytes,
  kFreeSpace
};

struct Job {
  std::string work_path;
  uint32_t uid = 0;
  std::string id;
  std::string key;
  std::string program;
  model::TimeNs time = 0;  // Of its newest dump.
  uint64_t bytes = 0;      // On disk.
  bool failed = false;
  bool spared = false;
  bool in_node_work_path = false;
  Cause cause = Cause::kKept;  // Why it was removed, or in a dry run would be.
};

struct Outcome {
  std::vector<Job> jobs;              // Kept and removed, oldest first.
  uint64_t dumps_of_other_hosts = 0;  // Seen and left alone.
  std::vector<std::string> problems;
};

// Any thread may call it. A helper that hangs or fails costs only its own place.
Outcome Age(const Request& request);

}  // namespace uctrace::aging
