// The events and gaps of several processes in one order of time, merged as they are read.
#pragma once

#include <functional>
#include <optional>
#include <queue>
#include <vector>

#include "analysis/totals/timeline.h"
#include "jobs/history/job_history.h"

namespace uctrace::jobs {

class MergedHistory {
 public:
  using Admits = std::function<bool(analysis::ProcessIndex, const model::Event&)>;

  // Has an event or a gap.
  struct Entry {
    analysis::ProcessIndex process = 0;
    const model::Event* event = nullptr;
    const model::Gap* gap = nullptr;
  };

  struct ProcessGap {
    analysis::ProcessIndex process = 0;
    model::Gap gap;
  };

  // Leaves out the processes that cannot be read.
  MergedHistory(JobHistory& history, const std::vector<analysis::ProcessIndex>& chosen);

  const std::vector<analysis::Coverage>& coverage() const { return coverage_; }
  // All that are known, whatever is selected. Reading adds the damage that it finds.
  const std::vector<ProcessGap>& gaps() const { return gaps_; }

  // Next will give the `last` events that are admitted, which must all lie in `window`.
  void Select(Admits admits, analysis::TimeSpan window, uint64_t last);

  // From the first event that is selected to the latest that may be. Empty if there is none.
  std::optional<analysis::TimeSpan> span() const { return span_; }

  // Each process's own order is kept, and a tie goes to the lower process. The entry, and the
  // texts of its process, last until the next call.
  std::optional<Entry> Next();

 private:
  struct Cursor {
    analysis::ProcessIndex process;
    store::ProcessHistory history;
    std::vector<store::HistoryOutline::Stretch> stretches;
    store::HistoryPiece piece;
    size_t gap = 0;
    size_t event = 0;
  };

  void Seek(Cursor& cursor) const;
  bool ReadPiece(Cursor& cursor);
  uint64_t CountAdmitted(uint64_t last);
  uint64_t NarrowToLast(uint64_t last);
  void Queue(size_t cursor);

  JobHistory& history_;
  std::vector<Cursor> cursors_;
  std::vector<analysis::Coverage> coverage_;
  std::vector<ProcessGap> gaps_;
  Admits admits_;
  analysis::TimeSpan window_;
  std::optional<analysis::TimeSpan> span_;
  using Turn = std::pair<model::TimeNs, size_t>;  // Of a cursor.
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  std::optional<size_t> taken_;  // The cursor of the last entry, which is not queued.
};

}  // namespace uctrace::jobs
