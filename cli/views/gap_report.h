// What is missing from a job's history, in words.
#pragma once

#include <string>
#include <string_view>

#include "jobs/history/merged_history.h"

namespace uctrace::cli {

std::string_view CauseName(model::GapCause cause);  // For scripts.

// "1200 events over 3.1 ms: the ring wrapped before the daemon had read it"
std::string GapText(const model::Gap& gap);

// One note for each cause but damage, which is among the job's problems.
void NoteGaps(const model::Job& job, const jobs::MergedHistory& history);

}  // namespace uctrace::cli
