// Groups of processes with their stacks, for people and for scripts. Addresses and arguments are
// those of each group's first member.
#pragma once

#include <string>
#include <vector>

#include "analysis/link/links.h"
#include "cli/print/output.h"
#include "model/job.h"

namespace uctrace::cli {

using StackGroups = std::vector<std::vector<analysis::ProcessIndex>>;

void PrintStacks(const model::Job& job, const StackGroups& groups, Output& out);

void WriteStacks(const model::Job& job, const StackGroups& groups,
                 const std::vector<std::string>& symbol_notes, Output& out);

}  // namespace uctrace::cli
