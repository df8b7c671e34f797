// What to call processes, alone and in groups.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

std::string HostAndPid(const model::Process& process);  // "node7:4711"

// "3", or "node7:4711" if it has no rank.
std::string RankOrPlace(const model::Process& process);

// "rank 3", "ranks 0,2-511", "process node7:4711", "rank 0 and 3 processes without a rank".
std::string GroupName(const model::Job& job, const std::vector<ProcessIndex>& group);

// For a sentence: as GroupName, but "ranks 0 and 1", and "1000 ranks" if too scattered to list.
std::string GroupPhrase(const model::Job& job, const std::vector<ProcessIndex>& group);

// For a column: "0,2-511", or "1000 ranks" where they are too scattered to list.
std::string ShortGroupName(const model::Job& job, const std::vector<ProcessIndex>& group);

}  // namespace uctrace::analysis
