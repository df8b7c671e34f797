#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/names.h"
#include "analysis/totals/label_totals.h"
#include "analysis/totals/time_use.h"
#include "cli/print/table.h"
#include "cli/views/annotations.h"
#include "cli/views/stats_parts.h"

namespace uctrace::cli {
namespace {

using analysis::LabelStatistics;
using analysis::ProcessIndex;
using std::to_string;

constexpr size_t kTopLabels = 16;

std::string ValueText(double value) {
  return std::isnan(value) ? "nan" : fmt::format("{:.6g}", value);
}

// In the square of the unit in which its root is shown.
std::string VarianceText(double square_ns) {
  const char* unit = "ns";
  for (const char* larger : {"us", "ms", "s"}) {
    if (square_ns < 1e6) break;
    square_ns /= 1e6;
    unit = larger;
  }
  return fmt::format(square_ns < 100 ? fmt::runtime("{:.1f} {}^2") : fmt::runtime("{:.0f} {}^2"),
                     square_ns, unit);
}

struct ObjectSum {
  std::vector<ProcessIndex> processes;
  model::TraceObject total;  // Its `capacity` is how many records the rings hold.
};

class Tables {
 public:
  Tables(const model::Job& job, const std::vector<ProcessIndex>& processes, bool all, Output& out)
      : job_(job), processes_(processes), all_(all), out_(out) {}

  bool Regions() {
    std::vector<Table::Row> rows;
    for (const LabelStatistics& row : Count(OpKind::kRegion)) {
      const auto time = [&](double ns) {
        return row.total.count == 0 ? "" : analysis::TimeSpentText(std::round(ns));
      };
      rows.push_back({std::string(row.label), Group(row.processes), to_string(row.total.count),
                      time(row.Sum()), time(row.total.mean), time(std::sqrt(row.Variance())),
                      row.total.count == 0 ? "" : VarianceText(row.Variance()),
                      time(row.total.least), time(row.total.most), UnlessZero(row.total.open),
                      UnlessZero(row.total.unmatched)});
    }
    return Print("Regions", "REGION",
                 {"COUNT", "TIME", "MEAN", "STD DEV", "VARIANCE", "MIN", "MAX", "STILL OPEN",
                  "UNMATCHED ENDS"},
                 std::move(rows));
  }

  bool Points() {
    std::vector<Table::Row> rows;
    for (const LabelStatistics& row : Count(OpKind::kPoint)) {
      rows.push_back({std::string(row.label), Group(row.processes), to_string(row.total.count),
                      ValueText(row.total.mean), ValueText(row.Variance()),
                      ValueText(row.total.least), ValueText(row.total.most)});
    }
    return Print("Points", "POINT", {"COUNT", "MEAN", "VARIANCE", "MIN", "MAX"}, std::move(rows));
  }

  bool Objects() {
    std::map<std::pair<ProcessIndex, std::string_view>, ObjectSum> sums;
    for (const ProcessIndex index : processes_) {
      for (const model::TraceObject& object : job_.processes[index].objects) {
        ObjectSum& sum = sums[{all_ ? index : 0, job_.processes[index].labels[object.label]}];
        sum.processes.push_back(index);
        sum.total.records += object.records;
        sum.total.capacity += std::min(object.records, object.capacity);
        sum.total.cut_short += object.cut_short;
      }
    }
    std::vector<Table::Row> rows;
    rows.reserve(sums.size());
    for (const auto& [key, sum] : sums) {
      rows.push_back({std::string(key.second), Group(sum.processes), to_string(sum.total.records),
                      to_string(sum.total.capacity), UnlessZero(sum.total.cut_short)});
    }
    return Print("Trace objects", "OBJECT", {"RECORDS", "IN THE RING", "CUT SHORT"},
                 std::move(rows));
  }

 private:
  std::vector<LabelStatistics> Count(OpKind kind) const {
    std::vector<LabelStatistics> rows = analysis::CountLabels(job_, processes_, kind);
    return all_ ? rows : analysis::SummarizeLabels(rows);
  }

  std::string Group(const std::vector<ProcessIndex>& processes) const {
    return analysis::ShortGroupName(job_, processes);
  }

  bool Print(std::string_view title, const char* what, const std::vector<const char*>& figures,
             std::vector<Table::Row> rows) {
    if (rows.empty()) return false;
    const bool has_ranks = std::ranges::any_of(job_.processes, [](auto& p) { return p.rank >= 0; });
    std::vector<Column> columns = {{what}, {has_ranks ? "RANKS" : "PROCESSES"}};
    for (const char* figure : figures) columns.push_back({figure, kRight});
    Table table(std::move(columns), /*indent=*/2);
    const size_t shown = all_ ? rows.size() : std::min(rows.size(), kTopLabels);
    for (size_t i = 0; i < shown; ++i) table.Add(std::move(rows[i]));
    out_.Print("\n{}\n", title);
    table.Print(out_);
    if (shown < rows.size()) out_.Print("  ... and {} more; see --all\n", rows.size() - shown);
    return true;
  }

  const model::Job& job_;
  const std::vector<ProcessIndex>& processes_;
  bool all_;
  Output& out_;
};

}  // namespace

bool PrintAnnotationTotals(const model::Job& job, const std::vector<ProcessIndex>& processes,
                           bool all, Output& out) {
  Tables tables(job, processes, all, out);
  const bool regions = tables.Regions();
  const bool points = tables.Points();
  return tables.Objects() || regions || points;
}

}  // namespace uctrace::cli
