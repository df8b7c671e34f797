// Loading a job from copies of its dumps that end before their records, as `diagnose` fetches them.
#pragma once

#include <vector>

#include "store/store.h"

namespace uctrace::store {

// A process's dumps, the best first: that of its death, then the newest.
using History = std::vector<const DumpEntry*>;

// For each process, the dumps that LoadTablesOnly reads unless one is damaged: the best, and the
// next with stacks. Entries of living processes are passed over.
std::vector<History> DumpsForTables(const JobEntry& job);

// As LoadJob with `earlier`. That records are missing is no problem.
Result<model::Job> LoadTablesOnly(const JobEntry& entry, bool all_modules = true);

}  // namespace uctrace::store
