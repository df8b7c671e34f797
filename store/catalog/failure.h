// Whether a job ended badly, from its manifests alone.
#pragma once

#include <algorithm>

#include "model/failure.h"
#include "store/store.h"

namespace uctrace::store {

inline bool IsFailure(const DumpEntry& dump) {
  return dump.death && model::IsFailure(*dump.death, dump.mpi_phase);
}

inline bool HasFailed(const JobEntry& job) { return std::ranges::any_of(job.dumps, IsFailure); }

}  // namespace uctrace::store
