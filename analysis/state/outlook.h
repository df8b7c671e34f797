// How certain the verdict on a job that still runs is.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/situation.h"

namespace uctrace::analysis {

Outlook OutlookOf(const Situation& situation, const Finding& verdict);

}  // namespace uctrace::analysis
