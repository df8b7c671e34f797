// The answer of `diff`.
#pragma once

#include "analysis/totals/profile.h"
#include "cli/print/output.h"

namespace uctrace::cli {

struct ComparedRun {
  const model::Job& job;
  analysis::Profile profile;
};

void PrintComparison(const ComparedRun& a, const ComparedRun& b, bool all, Output& out);
void WriteComparison(const ComparedRun& a, const ComparedRun& b, Output& out);

}  // namespace uctrace::cli
