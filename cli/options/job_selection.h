// The options that say which job a command is about.
#pragma once

#include <string>

#include "cli/command.h"
#include "jobs/jobs.h"
#include "model/job_row.h"

namespace uctrace::cli {

// --nodes, and the flags that go with it.
void DeclareNodes(Options& options, jobs::NodeOptions& nodes);

// --failed, --since and --user.
void DeclareJobFilter(Options& options, model::JobFilter& filter);

// PATH and --job, and those.
void DeclareJob(Options& options, jobs::Query& query,
                const std::string& job_help = "The job (default: the newest)");

}  // namespace uctrace::cli
