// From a job's tables to its verdict and findings.
#pragma once

#include <vector>

#include "analysis/clocks/clocks.h"
#include "analysis/finding.h"
#include "model/job.h"

namespace uctrace::analysis {

struct Diagnosis {
  Finding verdict;              // The root cause, or one of kind kHealthy or kInconclusive.
  std::vector<Finding> others;  // A GPU error first, then further failures.
  ClockReport clocks;           // At the instant at which the job is judged.
};

// Needs no rings. With Job::earlier it can also say where a killed rank was outside MPI.
Diagnosis Diagnose(const model::Job& job);

}  // namespace uctrace::analysis
