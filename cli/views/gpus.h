// GPUs in `events` and `stats`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/totals/gpu_traffic.h"
#include "cli/print/json_writer.h"
#include "cli/print/output.h"

namespace uctrace::cli {

// The members PREFIXmemory, and if it has a GPU, PREFIXgpu_uuid and PREFIXgpu_pci.
void WritePlace(const std::string& prefix, const std::optional<analysis::MemoryLocation>& place,
                JsonWriter& json);

// The rows of some processes.
struct GpuStatistics {
  GpuStatistics(const model::Job& job, const analysis::Links& links,
                const std::vector<analysis::ProcessIndex>& chosen);

  std::vector<analysis::ProcessIndex> users;  // Those with a GPU.
  analysis::GpuTotals totals;
};

// Prints nothing for a job without GPUs.
void PrintGpuStatistics(const model::Job& job, const GpuStatistics& statistics, bool all,
                        Output& out);

void WriteGpuStatistics(const model::Job& job, const GpuStatistics& statistics, JsonWriter& json);

}  // namespace uctrace::cli
