// The rows that different processes have for one communicator, window or file.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/state/roster.h"
#include "model/job.h"

namespace uctrace::analysis {

struct CommMember {
  ProcessIndex process = 0;
  const model::Comm* row = nullptr;
};

// In ascending order of process. An intercommunicator's has both of its groups.
using CommGroup = std::vector<CommMember>;

class CommIndex {
 public:
  CommIndex(const model::Job& job, const Roster& roster);

  const std::vector<CommGroup>& groups() const { return groups_; }

  // Null if the process has no row for it, or the row has no job-wide identity.
  const CommGroup* GroupOf(ProcessIndex process, uint32_t comm) const;

  // The row that `to` has for what `from` calls `comm`; null if unknown.
  const model::Comm* Translate(ProcessIndex from, uint32_t comm, ProcessIndex to) const;

 private:
  const model::Job& job_;
  std::vector<CommGroup> groups_;
  std::unordered_map<uint64_t, size_t> by_identity_;
};

uint64_t SizeOf(const model::Comm& row);  // With an intercommunicator's remote group.

// Whether every member's row is there.
bool IsComplete(const CommGroup& group);

}  // namespace uctrace::analysis
