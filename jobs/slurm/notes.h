// What the epilog leaves for a job's owner in ~/uctrace/slurm: files called <job>.nodes, which
// outlast Slurm's memory of the job, and <job>.verdict. A judge leaves <job>.told, with the verdict
// that the job's output has got while it ran.
#pragma once

#include <string>
#include <string_view>

#include "model/result.h"

namespace uctrace::jobs {

// Also removes the notes that are older than dumps may get.
Status WriteSlurmNote(const std::string& name, std::string_view text);

// Removes it. Empty if there is none.
std::string TakeSlurmNote(const std::string& name);

// The host lists of this job, or of its array tasks, one a line.
std::string NotedNodesOf(const std::string& job);

}  // namespace uctrace::jobs
