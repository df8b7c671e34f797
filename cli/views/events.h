// A timeline, for people and for scripts. Both are written as it is merged.
#pragma once

#include "analysis/gpu/other_ends.h"
#include "analysis/links.h"
#include "analysis/state/clocks.h"
#include "cli/merged_history.h"
#include "cli/output.h"
#include "model/job.h"

namespace uctrace::cli {

void PrintEvents(const model::Job& job, const analysis::Links& links,
                 const analysis::OtherEnds& ends, MergedHistory& history, bool with_callers,
                 Output& out);

void WriteEvents(const model::Job& job, const analysis::ClockReport& clocks,
                 const analysis::Links& links, const analysis::OtherEnds& ends,
                 MergedHistory& history, Output& out);

}  // namespace uctrace::cli
