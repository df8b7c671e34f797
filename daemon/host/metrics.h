// What a daemon counts, for Prometheus. Any thread may count. No figure names a user or a job.
#pragma once

#include <cstdint>
#include <string>

#include "model/result.h"

namespace uctrace::daemon {

enum class Metric : uint8_t {
  kProcesses,
  kSegmentBytes,
  kStalledJobs,
  kHeldDumps,
  kStoredJobs,
  kStoredBytes,
  kSettingsValid,
  // The rest only grow.
  kScheduleDumps,  // These three are in the order of model::DumpKind.
  kStackcoreDumps,
  kExitDumps,
  kDumpBytes,
  kAgedJobs,
  kUnreadableDumps,
  kUnwritableDumps,
  kRefusedDumps,
  kOverwrittenRecords,
  kDroppedRows,
  kMalformedRows,
  kRefusedRegistrations,
  kRefusedConnections,
  kRefusedCalls,
};

void Count(Metric metric, uint64_t amount = 1);
void Set(Metric metric, uint64_t value);
void CountVerdict(const std::string& verdict);  // One of model::kVerdicts.

// Serves /metrics at "HOST:PORT", in place of any earlier address. Empty stops serving. If it
// fails, none is served. Only for the main thread.
Status ServeMetrics(const std::string& address);

}  // namespace uctrace::daemon
