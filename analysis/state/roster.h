// Which process is which rank.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// A rank's child that uses UCX inherits the rank's number, but its fate is not the job's.
class Roster {
 public:
  explicit Roster(const model::Job& job);

  // The processes that a verdict is about, in ascending order.
  const std::vector<ProcessIndex>& members() const { return members_; }

  // Empty unless exactly one member has that rank.
  std::optional<ProcessIndex> Find(int32_t rank) const;

  // How many ranks have no readable dump, or one from before MPI_Init.
  size_t missing() const { return missing_; }

 private:
  std::vector<ProcessIndex> members_;
  std::unordered_map<int32_t, std::optional<ProcessIndex>> ranks_;
  size_t missing_ = 0;
};

}  // namespace uctrace::analysis
