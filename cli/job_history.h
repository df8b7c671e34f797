// The events of a job that is on disk, on the job's clock.
#pragma once

#include <mutex>

#include "analysis/event_source.h"
#include "analysis/state/clocks.h"
#include "model/job.h"

namespace uctrace::cli {

class JobHistory : public analysis::EventSource {
 public:
  // Puts the job's tables on one clock, so diagnose it before. Reading adds to its problems.
  explicit JobHistory(model::Job& job);

  const analysis::Clocks& clocks() const { return clocks_; }

  void Read(analysis::ProcessIndex index, const Take& take) override;
  uint64_t Size(analysis::ProcessIndex index) const override;
  bool IsWhole(analysis::ProcessIndex index) const override;

 private:
  void AddProblems(const std::vector<model::Problem>& found);

  model::Job& job_;
  analysis::Clocks clocks_;
  std::mutex problems_mutex_;
};

}  // namespace uctrace::cli
