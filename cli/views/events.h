// A timeline, for people and for scripts. Both are written as it is merged.
#pragma once

#include "analysis/clocks/clocks.h"
#include "analysis/link/gpu_other_ends.h"
#include "analysis/link/links.h"
#include "cli/print/output.h"
#include "jobs/history/merged_history.h"
#include "model/job.h"

namespace uctrace::cli {

void PrintEvents(const model::Job& job, const analysis::Links& links,
                 const analysis::OtherEnds& ends, jobs::MergedHistory& history, bool with_callers,
                 Output& out);

void WriteEvents(const model::Job& job, const analysis::ClockReport& clocks,
                 const analysis::Links& links, const analysis::OtherEnds& ends,
                 jobs::MergedHistory& history, Output& out);

}  // namespace uctrace::cli
