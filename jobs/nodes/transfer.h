// Moving dumps from the nodes that offer them into a work path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "jobs/nodes/job_search.h"

namespace uctrace::jobs {

struct TransferOptions {
  std::filesystem::path work_path;
  bool only_tables = false;
  uint64_t most_per_node = 16 * config::kGiB;  // What a node keeps at most, by default.
};

struct Transferred {
  std::set<std::string> in_place;  // Those of the wanted dumps that the work path has now.
  size_t already_there = 0;
  uint64_t bytes = 0;       // Written.
  uint64_t bytes_sent = 0;  // The same, as it was compressed.
};

// `wanted` are keys of `offers`. Why one has not come is noted with its node.
Transferred Transfer(Cluster& cluster, const Offers& offers, const std::vector<std::string>& wanted,
                     const TransferOptions& options);

}  // namespace uctrace::jobs
