// Which clock a job's times are on, and how good it is. Nothing is said of that for a job on one
// host.
#pragma once

#include "analysis/clocks/clocks.h"
#include "cli/print/json_writer.h"
#include "cli/print/output.h"
#include "jobs/jobs.h"

namespace uctrace::cli {

// The line that names the job, and below it the clocks.
void PrintHeadingAndClocks(const jobs::LoadedJob& selected, const analysis::ClockReport& clocks,
                           Output& out);

// Writes the member "clocks".
void WriteClocks(const analysis::ClockReport& clocks, JsonWriter& json);

}  // namespace uctrace::cli
