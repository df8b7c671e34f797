// Whether a job ended badly, from its manifests alone.
#pragma once

#include <algorithm>

#include "store/store.h"

namespace uctrace::store {

// A process ended other than by exit code 0 with MPI finalized or never started.
inline bool HasFailed(const JobEntry& job) {
  return std::ranges::any_of(job.dumps, [](const DumpEntry& dump) {
    return dump.death && (dump.death->exit_code != 0 || (dump.mpi_phase != MpiPhase::kNotStarted &&
                                                         dump.mpi_phase != MpiPhase::kFinalized));
  });
}

}  // namespace uctrace::store
