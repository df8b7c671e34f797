// Holds a stream of rows in bounded room: the newest one by one, and the others as sums.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "export/report/series.h"

namespace uctrace::exports::report {

struct DetailPlan {
  size_t singles = 0;
  size_t sums = 0;    // Their steps of time are doubled until there are no more than this.
  int64_t since = 0;  // Only rows that reach into this window may stay single.
  int64_t until = 0;
  std::vector<int64_t> anchors;  // Ascending. Half of the single rows lie around these times.
};

class DetailKeeper {
 public:
  DetailKeeper(DetailPlan plan, const SeriesTable& series);

  void Add(const Row& row);  // Roughly in the order of time.

  // Appends all rows, in no order, and returns how many events went into sums.
  uint64_t Finish(std::vector<Row>& rows);

 private:
  struct Sum {
    int64_t step = 0;
    int64_t first = 0;  // What its events cover of the step.
    int64_t last = 0;
    int64_t time = 0;
    uint64_t count = 0;
    uint64_t bytes = 0;

    void Add(const Sum& other);
  };

  void Retire(const Row& row);
  void AddToSums(const Row& row);
  void AddSum(uint32_t series, const Sum& sum);
  void Coarsen();

  const DetailPlan plan_;
  const SeriesTable& series_;
  const size_t around_anchor_;  // Rows on either side.
  size_t next_anchor_ = 0;
  size_t to_pin_ = 0;
  std::deque<Row> recent_;
  std::vector<Row> pinned_;
  std::vector<Row> long_;  // At least a step long, so a sum would tell less in no less room.
  std::vector<std::vector<Sum>> sums_;  // By series, then by step.
  size_t sum_count_ = 0;
  size_t summed_series_ = 0;
  int step_bits_ = 10;
  uint64_t summarised_ = 0;
};

}  // namespace uctrace::exports::report
