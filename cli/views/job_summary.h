// The words that introduce a job.
#pragma once

#include <string>

#include "cli/print/output.h"
#include "jobs/jobs.h"
#include "store/catalog/job_summary.h"

namespace uctrace::cli {

// "1200 events", or "1200 of 1500 events".
std::string KeptText(const model::TraceSummary& trace);

// The line that names the job above a command's tables. A `start` of 0 stands for the earliest
// time that any host gives.
void PrintHeading(const jobs::LoadedJob& selected, Output& out, model::TimeNs start = 0);

}  // namespace uctrace::cli
