// The rules. Each lives in the file of its finding's name, and is listed in analysis/diagnosis.cc.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

// ---- Verdicts ----

// ---- Observations, which never change the verdict ----

}  // namespace uctrace::analysis
