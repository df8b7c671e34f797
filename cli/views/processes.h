// What `ps` and `top` say of a process that a daemon has described.
#pragma once

#include <string>
#include <string_view>

#include "cli/print/json_writer.h"
#include "jobs/local/live_jobs.h"

namespace uctrace::cli {

std::string_view StateOf(const jobs::LiveProcess& process);
std::string ProgramOf(const model::ProcessSummary& process);  // Its file's name.
std::string CallText(const model::ProcessSummary& process);  // "in MPI_Send"; empty without a call.
std::string AgeText(const model::Report& report);            // For how long that has been so.

// Writes its members.
void WriteLiveProcess(const jobs::LiveProcess& live, JsonWriter& json);

}  // namespace uctrace::cli
