// From a process's events and tables to its series and rows.
#pragma once

#include "analysis/event_source.h"
#include "export/report/detail.h"
#include "export/report/setting.h"

namespace uctrace::exports::report {

// No fewer than the process's history has.
uint64_t MostEventsOf(const Setting& setting, const analysis::EventSource& source,
                      analysis::ProcessIndex index);

void AddHistory(const Setting& setting, analysis::EventSource& source, analysis::ProcessIndex index,
                const DetailPlan& plan, const std::function<void(uint64_t)>& advance,
                ProcessData& data);

// The totals that `stats` shows.
void AddLifetime(const Setting& setting, analysis::ProcessIndex index, ProcessData& data);

}  // namespace uctrace::exports::report
