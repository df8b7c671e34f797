// All that the page knows beside its columns. web/src/data/description.ts has its shape.
#pragma once

#include <string>

#include "export/report/culprit.h"
#include "export/report/report.h"
#include "export/report/tables.h"

namespace uctrace::exports::report {

// JSON. Adds the hosts' other GPUs to `tables`.
std::string Describe(const Setting& setting, const analysis::Diagnosis& diagnosis,
                     const std::optional<Culprit>& culprit, const analysis::ClockReport& clocks,
                     const ReportOptions& options, const std::vector<ProcessData>& processes,
                     Tables& tables);

}  // namespace uctrace::exports::report
