// One user's dumps on this node. Only a reader uses it, once it has become that user.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/reader.pb.h"

namespace uctrace::daemon {

inline constexpr char kNoSuchDump[] = "this node has no such dump";

// Whose dump an id names.
std::optional<uint32_t> OwnerOfDump(std::string_view id);

class DumpIndex {
 public:
  // A work path that does not answer within seconds is left out, and named among the problems.
  explicit DumpIndex(const proto::ReaderTask& task);

  proto::StoredJobs Jobs() const;
  proto::StoredDumps Dumps(const proto::ListDumpsRequest& request) const;
  std::optional<std::filesystem::path> Find(const std::string& id) const;

 private:
  std::multimap<std::string, std::filesystem::path> traces_;  // By the start of their dumps' ids.
  std::vector<std::string> problems_;
};

}  // namespace uctrace::daemon
