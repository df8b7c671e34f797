// What the observations share in choosing and naming processes.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// The processes that are ranks of MPI_COMM_WORLD, without their helpers.
std::vector<ProcessIndex> MpiRanks(const Situation& situation);

// Equal for processes that share CPUs and memory. Host names alone may repeat.
using Machine = std::pair<std::string_view, std::string_view>;
Machine MachineOf(const model::Process& process);

// In ascending order, each once.
std::vector<ProcessIndex> Distinct(std::vector<ProcessIndex> processes);

// For a sentence: "ranks 0,2-511", or "1000 ranks" where they are too scattered to list.
std::string Who(const model::Job& job, const std::vector<ProcessIndex>& processes);

// Evidence with the call and the source line of a site.
Evidence CiteSite(const model::Job& job, ProcessIndex process, model::SiteId site,
                  std::string detail, std::string note = "");

// " at halo.c:17", or nothing if its site is unknown.
inline std::string AtSiteOf(const Evidence& evidence) {
  return evidence.site.empty() ? "" : " at " + evidence.site;
}

}  // namespace uctrace::analysis
