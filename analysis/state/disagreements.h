// Collectives on which the members of a communicator, window or file disagree.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/state/comms.h"
#include "analysis/state/operation.h"

namespace uctrace::analysis {

// One member's part in the disputed collective.
struct Position {
  ProcessIndex process = 0;
  const model::Comm* row = nullptr;
  std::optional<Operation> call;  // Empty if it is known only to differ from the others.
};

struct Disagreement {
  const CommGroup* group = nullptr;
  uint64_t number = 0;
  bool placed = true;  // Else the first difference lies somewhere up to `number`.
  std::vector<std::vector<Position>> sides;  // The smallest first.
  std::vector<ProcessIndex> culprits;        // All but the largest side; all, if two are largest.
  bool undecided = false;  // Members without a record could tip the balance, so all are culprits.
};

// The earliest one on each communicator, window and file.
std::vector<Disagreement> FindDisagreements(const model::Job& job, const Roster& roster,
                                            const CommIndex& comms);

}  // namespace uctrace::analysis
