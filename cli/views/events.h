// A timeline, for people and for scripts. Both are written as it is merged.
#pragma once

#include <vector>

#include "analysis/links.h"
#include "analysis/state/clocks.h"
#include "analysis/timeline.h"
#include "cli/output.h"
#include "model/job.h"

namespace uctrace::cli {

void PrintEvents(const analysis::Links& links, analysis::Timeline& timeline, bool with_callers,
                 Output& out);

void WriteEvents(const model::Job& job, const std::vector<analysis::Coverage>& coverage,
                 const analysis::ClockReport& clocks, const analysis::Links& links,
                 analysis::Timeline& timeline, Output& out);

}  // namespace uctrace::cli
