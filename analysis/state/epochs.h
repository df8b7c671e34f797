// Whom a call in an epoch of MPI_Win_post or MPI_Win_start waits for.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/state/comms.h"
#include "analysis/state/operation.h"

namespace uctrace::analysis {

// The group of an open epoch, by how far each member is with its own part. Each list ascends.
struct Partners {
  bool are_origins = false;             // Else they are targets.
  std::vector<ProcessIndex> missing;    // Have not called MPI_Win_complete, or MPI_Win_post.
  std::vector<ProcessIndex> closing;    // Origins that are inside MPI_Win_complete.
  std::vector<ProcessIndex> committed;  // The rest.
};

// The k-th access epoch of an origin that names a target meets the k-th exposure epoch of that
// target that names the origin, so counting on both ends matches them.
class Epochs {
 public:
  Epochs(const model::Job& job, const Roster& roster, const CommIndex& comms);

  // Empty if the call is in no such epoch, or the tables of some partner do not tell.
  std::optional<Partners> PartnersOf(ProcessIndex process, const Operation& call);

 private:
  struct Counts {
    uint64_t opened = 0;
    uint64_t closed = 0;
  };

  // Of the epochs of one side of a process's window that name `rank`.
  std::optional<Counts> Count(ProcessIndex process, uint32_t window, bool exposure, int32_t rank);
  bool IsReliable(ProcessIndex process);

  const model::Job& job_;
  const Roster& roster_;
  const CommIndex& comms_;
  std::vector<std::optional<bool>> reliable_;
  // Rows and ranges left to look at. Where all ranks name all others, they grow with the square.
  int64_t budget_ = 50'000'000;
};

}  // namespace uctrace::analysis
