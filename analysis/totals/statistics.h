// Lifetime totals, from the tables. They are exact also after the rings have wrapped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/link/links.h"
#include "model/job.h"

namespace uctrace::analysis {

// One process's calls of one name, over all its sites and threads.
struct CallTotal {
  ProcessIndex process = 0;
  std::string_view name;
  uint64_t count = 0;
  uint64_t fruitless = 0;  // The polls among `count` that found nothing.
  uint64_t bytes = 0;
  model::DurationNs time = 0;
};

// Point-to-point sends from one process to one rank.
struct PairTotal {
  ProcessIndex src = 0;
  int32_t dst_rank = 0;  // kUnknownPeer outside MPI_COMM_WORLD.
  uint64_t messages = 0;
  uint64_t bytes = 0;
};

// UCT operations that `src` issued. A get moves its data from `dst` to `src`.
struct TransportTotal {
  ProcessIndex src = 0;
  std::optional<ProcessIndex> dst;
  std::string_view transport;
  std::string_view device;
  std::string_view domain;
  std::string_view op;  // "am_bcopy".
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t retries = 0;
  uint64_t errors = 0;
};

// How much of its run a rank waited in MPI, up to MPI_Finalize or its dump. In nanoseconds.
struct WaitTotal {
  ProcessIndex process = 0;
  double run = 0;
  double waited = 0;
};

// Each vector is ordered by its leading fields. The names point into the job.
struct Statistics {
  std::vector<ProcessIndex> processes;  // Those that were counted.
  std::vector<WaitTotal> waits;
  std::vector<CallTotal> mpi_calls;
  std::vector<CallTotal> ucp_calls;
  std::map<std::string_view, std::vector<CallTotal>> other_calls;  // By layer.
  std::vector<PairTotal> pairs;
  std::vector<TransportTotal> transports;
};

Statistics CountTotals(const model::Job& job, const Links& links,
                       const std::vector<ProcessIndex>& processes);

std::string_view WithoutUctPrefix(std::string_view name);  // As in TransportTotal::op.

std::vector<TransportTotal> CountTransports(const model::Job& job, const Links& links,
                                            ProcessIndex index);

// The calls of one name, over all the processes that made any.
struct CallSummary {
  CallTotal sum;  // Its `process` is the one that spent longest.
  std::vector<ProcessIndex> processes;
  model::DurationNs longest = 0;
};

// Most time first, then most calls.
std::vector<CallSummary> SummarizeCalls(const std::vector<CallTotal>& calls);

// One operation on one transport and device, over all the processes that issued it.
struct TransportSummary {
  TransportTotal sum;  // Its `src` and `dst` mean nothing.
  std::vector<ProcessIndex> processes;
};

// Most bytes first.
std::vector<TransportSummary> SummarizeTransports(const std::vector<TransportTotal>& transports);

}  // namespace uctrace::analysis
