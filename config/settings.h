// /etc/uctrace/uctrace.toml: the settings of a node.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "config/variables.h"
#include "model/fields.h"
#include "model/result.h"

namespace uctrace::config {

inline constexpr char kFile[] = "/etc/uctrace/uctrace.toml";
inline constexpr char kFileVariable[] = "UCTRACE_CONFIG";
inline constexpr char kServiceWorkPath[] = "/var/log/uctrace";
inline constexpr char kServiceHistory[] = "/var/lib/uctrace/jobs.db";
inline constexpr uint16_t kRemotePort = 7465;

inline constexpr uint64_t kGiB = uint64_t{1} << 30;
inline constexpr model::DurationNs kSecond = 1'000'000'000;
inline constexpr model::DurationNs kDay = 86400 * kSecond;

// How much stays on disk. 0 is no limit.
struct Quota {
  uint64_t max_jobs = 0;
  uint64_t max_bytes = 0;
  model::DurationNs max_age = 0;
};
UCTRACE_FIELDS(Quota, max_jobs, max_bytes, max_age)

// A failure may use most of the room that other dumps must leave.
inline constexpr uint64_t kReserveDivisorForFailures = 4;

struct Aging {
  Quota user{200, 4 * kGiB, 30 * kDay};    // In each work path of a user.
  Quota node{2000, 16 * kGiB, 30 * kDay};  // All users together, in the node's work path.
  std::optional<uint64_t> min_free;

  // What the node's work path must leave free on a file system of this size.
  uint64_t MinFreeOf(uint64_t capacity) const;
};

// How much a node's daemon takes on. 0 is no limit.
struct Allowance {
  uint64_t max_processes = 0;
  uint64_t max_segment_bytes = 0;
  uint64_t max_dumps_per_minute = 0;  // `schedule` dumps.
};

struct TraceLimits {
  bool enabled = true;
  uint64_t max_bytes = 0;  // Of one job on this node. 0 is no limit.
  uint64_t max_jobs = 0;   // Of one user at a time. Likewise.
};

struct Limits {
  Allowance user{1024, 8 * kGiB, 2048};
  Allowance node{4096, 16 * kGiB, 8192};
  TraceLimits trace{true, 16 * kGiB, 64};
};

// The API over TCP. Empty texts are not set.
struct Remote {
  std::string listen;  // "HOST:PORT"; without it, TCP is off.
  std::optional<uint16_t> port;
  std::string tls_ca;  // Of the nodes' certificates, and of users'.
  std::string tls_cert;
  std::string tls_key;
  bool munge = true;
  std::string munge_socket;

  uint16_t PortToAsk() const;  // `port`, else that of `listen`, else kRemotePort.
};

// Where a job's verdict goes, besides the log, the journal and the metrics.
struct Announcements {
  bool job_output = true;
  bool slurm_comment = true;
  std::string hook;  // A shell command; empty for none.
};

// The node's rows of jobs. 0 is no limit.
struct History {
  std::optional<std::filesystem::path> file;
  uint64_t max_jobs = 200'000;
  model::DurationNs max_age = 365 * kDay;
};

struct Settings {
  std::optional<std::filesystem::path> work_path;  // The node's. Absolute.
  std::string socket;                              // Empty if it is not set.
  model::DurationNs work_path_timeout = 15 * kSecond;
  DumpSettings dumps;
  // For the agent, in a process that does not set them: "UCTRACE_BUFFER_SIZE" to "4194304".
  std::map<std::string, std::string> agent_variables;
  Aging aging;
  Limits limits;
  Remote remote;
  Announcements announce;
  History history;
  std::string metrics_listen;  // "HOST:PORT"; empty is off.
  std::string text;            // Of the file.
};

// The error has a line for each fault, in the form "`name`:12: what is wrong".
Result<Settings> Parse(std::string_view text, const std::string& name);

// `file`; if that is empty, the one that UCTRACE_CONFIG names; else kFile, which may be absent.
Result<Settings> Load(const std::filesystem::path& file = {});

// Where a node's daemon that runs as root puts this user's dumps.
std::filesystem::path UserFolder(const std::filesystem::path& work_path, uint32_t uid);
// The inverse, from the folder's own name.
std::optional<uint32_t> UserOfFolder(std::string_view name);

}  // namespace uctrace::config
