// Joins what senders and receivers have counted of their CUDA memory.
#pragma once

#include <vector>

#include "analysis/totals/gpu_traffic.h"

namespace uctrace::analysis {

// GpuTotals::flows, without their routes.
std::vector<GpuFlow> JoinFlows(const model::Job& job, const Links& links);

}  // namespace uctrace::analysis
