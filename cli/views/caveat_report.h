// States what a job's record lacks: on stderr for people, and as keys for scripts.
#pragma once

#include <vector>

#include "analysis/link/links.h"
#include "cli/print/json_writer.h"
#include "jobs/observer.h"
#include "model/job.h"

namespace uctrace::cli {

void WriteProblems(const std::vector<model::Problem>& problems, JsonWriter& json);

// Unreadable dumps, missing ranks, layers that were not recorded, warnings and losses.
void NoteCaveats(const model::Job& job);

// Writes the members "job", "world_size", "problems", "missing_ranks" and "warnings".
void WriteJobAndCaveats(const model::Job& job, JsonWriter& json);
void WriteJobAndWarnings(const model::Job& job, JsonWriter& json);  // All but "problems".

// Writes the members "rank" (null if it has none), "host" and "pid".
void WriteProcess(const model::Process& process, JsonWriter& json,
                  std::optional<int32_t> rank = {});

std::optional<int32_t> RankOrNull(int32_t rank);
std::optional<std::string_view> TextOrNull(std::string_view text);

}  // namespace uctrace::cli
