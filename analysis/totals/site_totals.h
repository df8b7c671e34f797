// Lifetime totals by call site, with the time outside MPI that led up to each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// A call in the source, which is the same in all processes of one program. The names point into
// the job.
struct CallPlace {
  std::string_view call;  // Empty if it is unknown.
  std::string_view function;
  uint32_t line = 0;
  std::string site;  // As from model::SiteText.

  auto operator<=>(const CallPlace&) const = default;
};

std::string PlaceText(const CallPlace& place);  // "MPI_Send at halo.c:17"

// Of one process's threads, and of all the sites that the compiler has made of the call.
struct SiteTotal {
  CallPlace place;
  CallPlace previous;  // The call after which most of `outside` began.
  model::SiteId site = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  double time = 0;     // In nanoseconds.
  double outside = 0;  // 0 for MPI_Init, and in a record of format 1.1.
};

// Its MPI calls, ordered by place.
std::vector<SiteTotal> CountSites(const model::Process& process);

// The same over several processes. `sum.site` means nothing.
struct SiteSummary {
  SiteTotal sum;
  std::vector<ProcessIndex> processes;
  ProcessIndex most_outside = 0;
  double longest_outside = 0;  // In that process.
};

// Ordered by place.
std::vector<SiteSummary> SummarizeSites(const model::Job& job,
                                        const std::vector<ProcessIndex>& processes);

}  // namespace uctrace::analysis
