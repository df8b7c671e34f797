// The options that say which job a command is about.
#pragma once

#include <string>

#include "cli/command.h"
#include "jobs/jobs.h"

namespace uctrace::cli {

// --nodes, and the flags that go with it.
void DeclareNodes(Options& options, jobs::NodeOptions& nodes);

// PATH and --job, and those.
void DeclareJob(Options& options, jobs::Query& query,
                const std::string& job_help = "The job (default: the newest)");

}  // namespace uctrace::cli
