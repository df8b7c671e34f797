// The jobs that this node knows: its work paths, and its segments with or without a daemon.
#pragma once

#include <filesystem>
#include <string>

#include "jobs/jobs.h"

namespace uctrace::jobs {

Result<store::Catalog> ListHere(const Query& query);

struct FreshCatalog {
  store::Catalog catalog;
  std::string id;  // Of the selected job, if it has been dumped; else as it was given.
};

// Likewise, once the processes of the selected job have been dumped.
Result<FreshCatalog> DumpAndListHere(const Query& query);

Result<LoadedJob> LoadHere(const Query& query, FreshCatalog fresh, Needs needs);

}  // namespace uctrace::jobs
