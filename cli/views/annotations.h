// The application's points, regions and trace objects, as parts of `events` and `stats`.
#pragma once

#include <vector>

#include "analysis/link/links.h"
#include "cli/print/json_writer.h"
#include "cli/print/output.h"
#include "model/job.h"

namespace uctrace::cli {

// The members that an event of Layer::kApplication has besides those of all events.
void WriteAnnotation(const analysis::LinkedEvent& linked, JsonWriter& json);

// The members "regions", "points" and "objects".
void WriteAnnotationTotals(const model::Job& job,
                           const std::vector<analysis::ProcessIndex>& processes, JsonWriter& json);

// Unless `all`, sums over ranks and shows only the largest rows. False if there was nothing.
bool PrintAnnotationTotals(const model::Job& job,
                           const std::vector<analysis::ProcessIndex>& processes, bool all,
                           Output& out);

}  // namespace uctrace::cli
