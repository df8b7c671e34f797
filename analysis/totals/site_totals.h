// Lifetime totals by call site, and of the stretches of code from one call to the next.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "model/process.h"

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

// Times are nanoseconds.
struct SiteTotal {
  model::SiteId site = 0;  // One of those that the compiler and the threads have made of the call.
  uint64_t count = 0;
  uint64_t bytes = 0;
  double time = 0;
  double outside = 0;  // Before the call. 0 for MPI_Init, and in a record of format 1.1.
  // The parts of `outside`, by the call before. Where the ring has wrapped they are estimates, and
  // what its calls do not explain follows the unknown call.
  std::map<CallPlace, double> stretches;

  SiteTotal& operator+=(const SiteTotal& more);
};

using SiteTotals = std::map<CallPlace, SiteTotal>;

SiteTotals CountSites(const model::Process& process);  // Of its MPI calls.

// How much longer a stretch is in `a` than in `b`. Errors of its estimate cannot make it exceed the
// exact difference of all stretches that end at its call.
double GainOfStretch(const SiteTotal& a, const SiteTotal& b, const CallPlace& from);

}  // namespace uctrace::analysis
