// What the parts of a report know about the whole job.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "analysis/totals/timeline.h"
#include "export/report/series.h"

namespace uctrace::exports::report {

// JavaScript's numbers are exact below twice this, so two may be added or subtracted.
inline constexpr int64_t kLargest = (int64_t{1} << 51) - 1;

// Its death, or its dump if it lived.
inline model::TimeNs EndOf(const model::Process& process) {
  const model::Dump& dump = process.dump;
  return dump.death && dump.death->time != 0 ? dump.death->time : dump.time;
}

// Several threads may use it at once.
class Setting {
 public:
  explicit Setting(const model::Job& of_job);

  int64_t Relative(model::TimeNs time) const;  // To the job's start, from 0 to kLargest.
  Actor ActorOfRank(int32_t rank) const;
  const std::vector<int32_t>& missing_ranks() const { return missing_ranks_; }

  // The series of a UCT operation, as far as its endpoint and memory decide it.
  Series OfOperation(analysis::ProcessIndex index, uint32_t endpoint, model::OpId op,
                     const analysis::MemoryLocation& place, SeriesTable& table) const;

  std::span<const analysis::GpuFlow> Flows(analysis::ProcessIndex src, int32_t dst_rank) const;

  // Fills in where the series' messages arrived, if all from their place arrived in one.
  void ResolveFarEnd(analysis::ProcessIndex src, int32_t dst_rank, Series& series) const;

  const model::Job& job;
  const analysis::Links links;
  const analysis::TimeSpan span;
  const analysis::GpuTotals gpu;

 private:
  std::vector<int32_t> missing_ranks_;
  std::vector<size_t> host_of_;
  // By process and address. Empty for a job on one host.
  std::vector<std::unordered_map<uint64_t, const model::Interface*>> interfaces_;
};

}  // namespace uctrace::exports::report
