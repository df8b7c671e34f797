// The calls that no member leaves before all have entered.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "analysis/clocks/causality.h"
#include "analysis/state/comms.h"

namespace uctrace::analysis {

class CollectiveFinder {
 public:
  // Reads the tables. `hosts` is by process.
  CollectiveFinder(const model::Job& job, const CommIndex& comms, std::span<const HostIndex> hosts);

  // `process` is the job's process `index`, loaded with its events.
  void AddRings(ProcessIndex index, const model::Process& process);

  std::vector<SynchronizingCollective> TakeCollectives();

 private:
  void AddTables(ProcessIndex index);
  SynchronizingCollective* SynchronizingCollectiveOf(ProcessIndex index, uint32_t comm,
                                                     uint64_t number);

  const model::Job& job_;
  const CommIndex& comms_;
  std::span<const HostIndex> hosts_;
  std::unordered_set<const CommGroup*> telling_;
  std::map<std::pair<const CommGroup*, uint64_t>, SynchronizingCollective>
      synchronizations_;  // By number.
};

// MPI_Init, in the libraries where it is known to be such a call.
SynchronizingCollective StartUpOf(const model::Job& job, const Roster& roster,
                                  std::span<const HostIndex> hosts);

}  // namespace uctrace::analysis
