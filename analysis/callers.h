// The functions above an application's call, where UCTRACE_BACKTRACE had them recorded.
#pragma once

#include <string>
#include <vector>

#include "analysis/link/links.h"

namespace uctrace::analysis {

struct Caller {
  std::string function;  // Empty if unknown.
  std::string site;      // As model::FrameText has it.

  auto operator<=>(const Caller&) const = default;
};

// Innermost first, inlined functions included.
std::vector<Caller> CallersOf(const model::Process& process, model::SiteId site);

// Empty unless the event is the call itself.
std::vector<Caller> CallersOf(const LinkedEvent& linked);

}  // namespace uctrace::analysis
