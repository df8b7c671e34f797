// The tables that the agent would have kept of a simulated program.
#pragma once

#include "model/job.h"
#include "tests/diagnose/simulator.h"

namespace uctrace::test {

// As SIGKILL leaves the job, this long after its last step. A step's site is "sim.c:<index + 1>".
// A rank has rows for so many tags, and retires the one that has been idle longest for another.
model::Job KilledJob(const sim::Simulator& simulator, model::DurationNs after,
                     size_t tag_rows = SIZE_MAX);

// As a daemon sees it while all ranks live.
model::Job LivingJob(const sim::Simulator& simulator, model::DurationNs after, size_t tag_rows);

}  // namespace uctrace::test
