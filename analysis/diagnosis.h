// From a job's tables to its verdict and findings.
#pragma once

#include <vector>

#include "analysis/clocks/clocks.h"
#include "analysis/finding.h"
#include "model/job.h"

namespace uctrace::analysis {

// Of a job that may still run.
enum class Outlook : uint8_t {
  kOpen,      // It may yet end well.
  kSettled,   // A rank has failed, or ranks are stuck for good.
  kHopeless,  // Every rank is in sight and waits, and MPI's rules prove that they always will.
};

struct Diagnosis {
  Finding verdict;              // The root cause, or one of kind kHealthy or kInconclusive.
  std::vector<Finding> others;  // A GPU error first, then further failures.
  ClockReport clocks;           // At the instant at which the job is judged.
  Outlook outlook = Outlook::kOpen;
  bool failed = false;  // Or it hangs. An inconclusive verdict may go with either.
};

// Needs no rings. With Job::earlier it can also say where a killed rank was outside MPI.
Diagnosis Diagnose(const model::Job& job);

}  // namespace uctrace::analysis
