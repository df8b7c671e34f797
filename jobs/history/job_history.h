// The events of a job that is on disk, on the job's clock.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "analysis/clocks/clocks.h"
#include "analysis/event_source.h"
#include "analysis/totals/timeline.h"
#include "model/job.h"
#include "store/catalog/process_history.h"

namespace uctrace::jobs {

class JobHistory : public analysis::EventSource {
 public:
  // Puts the job's tables on one clock, so diagnose it before. Reading adds to its problems.
  // That clock goes by all tables, and by the rings of the `chosen` processes, which are sorted.
  explicit JobHistory(model::Job& job, const std::vector<analysis::ProcessIndex>* chosen = nullptr);

  const model::Job& job() const { return job_; }
  const analysis::Clocks& clocks() const { return clocks_; }

  void Read(analysis::ProcessIndex index, const Take& take) override;
  uint64_t Size(analysis::ProcessIndex index) const override;
  bool IsWhole(analysis::ProcessIndex index) const override;

  // The steps of Read, for a caller that sets the pace. They are those of ProcessHistory, on the
  // job's clock. Next moves the piece's texts to its process.
  std::optional<store::ProcessHistory> Open(analysis::ProcessIndex index,
                                            store::ProcessHistory::Company company);
  store::HistoryOutline OutlineOf(analysis::ProcessIndex index,
                                  const store::ProcessHistory& history) const;
  void Seek(analysis::ProcessIndex index, store::ProcessHistory& history,
            analysis::TimeSpan window) const;
  bool Next(analysis::ProcessIndex index, store::ProcessHistory& history,
            store::HistoryPiece& piece);

 private:
  void Correct(analysis::ProcessIndex index, std::vector<model::Gap>& gaps) const;
  void AddProblems(const std::vector<model::Problem>& found);

  model::Job& job_;
  analysis::Clocks clocks_;
  std::mutex problems_mutex_;
};

}  // namespace uctrace::jobs
