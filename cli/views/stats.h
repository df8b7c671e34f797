// A job's totals, for people and for scripts.
#pragma once

#include "analysis/totals/statistics.h"
#include "cli/print/output.h"
#include "cli/views/gpus.h"
#include "model/job.h"

namespace uctrace::cli {

// Unless `all`, sums over ranks and shows only the largest rows.
void PrintStatistics(const model::Job& job, const analysis::Statistics& statistics,
                     const GpuStatistics& gpus, bool all, Output& out);

void WriteStatistics(const model::Job& job, const analysis::Statistics& statistics,
                     const GpuStatistics& gpus, Output& out);

}  // namespace uctrace::cli
