// The stack and the last calls of the first rank that the verdict blames.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/event_source.h"
#include "analysis/finding.h"

namespace uctrace::exports::report {

// All of its text is safe to print.
struct Culprit {
  struct Frame {
    std::string function;
    std::string site;
    bool own = false;  // It is not in MPI, libc or a runtime.
  };
  struct Call {
    std::string name;
    std::string arguments;
    std::string site;
  };

  analysis::ProcessIndex process = 0;
  std::vector<Frame> stack;  // Innermost first.
  std::string no_stack;      // Why it is empty.
  std::vector<Call> calls;   // Oldest first.
};

std::optional<Culprit> CulpritOf(const model::Job& job, const analysis::Finding& verdict,
                                 analysis::EventSource& source);

}  // namespace uctrace::exports::report
