// Which clock a job's times are on, and how good it is. Nothing is said of that for a job on one
// host.
#pragma once

#include "analysis/state/clocks.h"
#include "cli/job_selection.h"
#include "cli/json_writer.h"
#include "cli/output.h"

namespace uctrace::cli {

// The line that names the job, and below it the clocks.
void PrintHeadingAndClocks(const SelectedJob& selected, const analysis::ClockReport& clocks,
                           Output& out);

// Writes the member "clocks".
void WriteClocks(const analysis::ClockReport& clocks, JsonWriter& json);

}  // namespace uctrace::cli
