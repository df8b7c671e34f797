// Telling the site of a verdict.
#pragma once

#include <functional>

#include "daemon/host/config.h"
#include "model/job_row.h"

namespace uctrace::daemon {

// In the log, the journal and the metrics.
void Announce(const model::JobRow& row, const Config& config);

// For a job that has failed. It returns when the hook has ended, or has been killed.
void RunSiteHook(const model::JobRow& row, const std::string& json, const Config& config,
                 const std::function<bool()>& cancelled);

}  // namespace uctrace::daemon
