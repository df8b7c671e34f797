// Which nodes to ask, and how.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "jobs/nodes/host_list.h"

namespace uctrace::jobs {

struct Access {
  // In PEM. Without a certificate, each call carries a MUNGE credential.
  std::string authority;
  std::string certificate;
  std::string key;
  uint16_t port = 0;  // Of hosts that are given without one.
  std::chrono::milliseconds timeout{0};
};

// Good for one call.
Result<std::string> MungeCredential();

// What was not given comes from the variables and the settings.
struct NodeOptions {
  std::vector<Host> hosts;
  uint16_t port = 0;
  std::string authority;  // These three name files.
  std::string certificate;
  std::string key;
  std::chrono::milliseconds timeout = std::chrono::seconds(10);

  bool has_nodes() const { return !hosts.empty(); }
  bool has_connection() const { return port != 0 || !(authority + certificate + key).empty(); }

  // Those that were named. Else those that Slurm names for `job`, if there is an authority to check
  // them against. Else none: the command is about this node.
  Result<std::vector<Host>> Hosts(const std::string& job) const;

  // Reads and checks the files.
  Result<Access> Resolve() const;

  std::string AuthorityFile() const;
};

}  // namespace uctrace::jobs
