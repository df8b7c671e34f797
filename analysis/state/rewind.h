// A job may move for an instant before it dies: a scheduler continues a stopped rank before it ends
// it, and the death of one rank frees a lock for another.
#pragma once

#include <optional>

#include "analysis/situation.h"

namespace uctrace::analysis {

// The killed job as it stood before that instant, from its earlier dumps. None if it did not move,
// or moved for longer.
std::optional<model::Job> BeforeItsLastMove(const Situation& situation);

}  // namespace uctrace::analysis
