// The one definition of a failure. The daemon, aging, listings and verdicts all go by it.
#pragma once

#include "model/dump.h"
#include "model/vocabulary.h"

namespace uctrace::model {

inline bool OwesFinalize(MpiPhase phase) {
  return phase != MpiPhase::kNotStarted && phase != MpiPhase::kFinalized;
}

// It ended other than by exit code 0 with MPI finalized or never started.
inline bool IsFailure(const Death& death, MpiPhase phase) {
  return death.exit_code != 0 || OwesFinalize(phase);
}

}  // namespace uctrace::model
