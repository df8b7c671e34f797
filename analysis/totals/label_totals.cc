#include "analysis/totals/label_totals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <span>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::LabelTotal;

constexpr size_t kMostOpenRegions = 6;

// By the formula of Chan, Golub and LeVeque, in which nothing cancels.
void Merge(const LabelTotal& part, LabelTotal& sum) {
  sum.kind = part.kind;
  if (part.open != 0 && (sum.open == 0 || part.open_since < sum.open_since)) {
    sum.open_since = part.open_since;
  }
  sum.open += part.open;
  sum.unmatched += part.unmatched;
  if (part.count == 0) return;
  const bool first = sum.count == 0;
  sum.least = first ? part.least : std::fmin(sum.least, part.least);
  sum.most = first ? part.most : std::fmax(sum.most, part.most);
  const auto before = static_cast<double>(sum.count);
  const double share = static_cast<double>(part.count) / (before + static_cast<double>(part.count));
  const double step = part.mean - sum.mean;
  sum.squares += part.squares + (first ? 0 : step * step * before * share);
  sum.mean += step * share;
  sum.count += part.count;
}

std::map<std::string_view, LabelTotal> TotalsOf(const model::Process& process, OpKind kind) {
  std::map<std::string_view, LabelTotal> totals;
  for (const LabelTotal& part : process.label_totals) {
    if (part.kind == kind) Merge(part, totals[process.labels[part.label]]);
  }
  return totals;
}

}  // namespace

std::vector<LabelStatistics> CountLabels(const model::Job& job,
                                         const std::vector<ProcessIndex>& processes, OpKind kind) {
  std::vector<LabelStatistics> rows;
  for (const ProcessIndex index : processes) {
    for (const auto& [label, total] : TotalsOf(job.processes[index], kind)) {
      rows.push_back({{index}, label, total});
    }
  }
  return rows;
}

std::vector<LabelStatistics> SummarizeLabels(const std::vector<LabelStatistics>& rows) {
  std::map<std::string_view, LabelStatistics> by_label;
  for (const LabelStatistics& row : rows) {
    LabelStatistics& sum = by_label[row.label];
    sum.label = row.label;
    sum.processes.insert(sum.processes.end(), row.processes.begin(), row.processes.end());
    Merge(row.total, sum.total);
  }
  std::vector<LabelStatistics> sums;
  sums.reserve(by_label.size());
  for (auto& [label, sum] : by_label) sums.push_back(std::move(sum));
  std::ranges::stable_sort(sums, std::greater(), [](const LabelStatistics& sum) {
    return sum.total.kind == OpKind::kRegion ? sum.Sum() : static_cast<double>(sum.total.count);
  });
  return sums;
}

std::vector<LabelStatistics> OpenRegionsOf(const model::Process& process) {
  std::vector<LabelStatistics> open;
  for (const auto& [label, total] : TotalsOf(process, OpKind::kRegion)) {
    if (total.open != 0) open.push_back({{}, label, total});
  }
  std::ranges::stable_sort(open, {}, [](const auto& region) { return region.total.open_since; });
  return open;
}

std::string OpenRegionsText(const model::Process& process) {
  const std::vector<LabelStatistics> open = OpenRegionsOf(process);
  std::string text = open.size() > kMostOpenRegions ? "..." : "";
  for (const auto& region : std::span(open).last(std::min(open.size(), kMostOpenRegions))) {
    text += (text.empty() ? "" : " > ") + model::Printable(region.label);
    if (region.total.open > 1) text += " (" + std::to_string(region.total.open) + " times)";
  }
  return text;
}

}  // namespace uctrace::analysis
