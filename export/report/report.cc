#include "export/report/report.h"

#include <algorithm>

#include "export/report/description.h"
#include "export/report/history.h"
#include "export/report/page.h"

namespace uctrace::exports {
namespace report {
namespace {

using analysis::ProcessIndex;

constexpr size_t kSumsOfJob = 900'000;
constexpr size_t kMostSumsOfProcess = 60'000;
constexpr size_t kMostAnchors = 4;

// Equal shares, where what a small process leaves goes to the others.
std::vector<size_t> ShareOut(size_t events, std::vector<ProcessIndex> processes,
                             const Setting& setting, const analysis::EventSource& source) {
  std::vector<uint64_t> sizes(setting.job.processes.size());
  for (const ProcessIndex index : processes) sizes[index] = MostEventsOf(setting, source, index);
  std::ranges::sort(processes, {}, [&](ProcessIndex index) { return sizes[index]; });
  std::vector<size_t> shares(sizes.size());
  size_t left = processes.size();
  for (const ProcessIndex index : processes) {
    shares[index] = events / left--;
    events -= std::min<uint64_t>(shares[index], sizes[index]);
  }
  return shares;
}

// Where findings point to, if that need not be the end of the job.
std::vector<int64_t> Anchors(const Setting& setting, const analysis::Diagnosis& diagnosis) {
  std::vector<int64_t> anchors;
  const auto add = [&](const analysis::Finding& finding) {
    if (finding.culprits.empty() || anchors.size() == kMostAnchors) return;
    const model::Process& culprit = setting.job.processes[finding.culprits[0]];
    const auto busiest = std::ranges::max_element(culprit.comms, {}, &model::Comm::collectives);
    if (finding.kind == analysis::FindingKind::kHandledError && !culprit.failures.empty()) {
      anchors.push_back(setting.Relative(culprit.failures[0].time));
    } else if (finding.kind == analysis::FindingKind::kLateRank && busiest != culprit.comms.end() &&
               !busiest->recent.empty()) {
      anchors.push_back(setting.Relative(busiest->recent[0].time));
    } else if (finding.moment != 0) {
      anchors.push_back(setting.Relative(finding.moment));
    } else if (finding.kind < analysis::FindingKind::kCollectiveMismatch) {
      anchors.push_back(setting.Relative(EndOf(culprit)));  // The others may have gone on.
    }
  };
  add(diagnosis.verdict);
  std::ranges::for_each(diagnosis.others, add);
  std::ranges::sort(anchors);
  return anchors;
}

std::vector<ProcessData> Read(const Setting& setting, const analysis::Diagnosis& diagnosis,
                              analysis::EventSource& source, const ReportOptions& options) {
  std::vector<ProcessData> processes(setting.job.processes.size());
  const std::vector<size_t> shares = ShareOut(options.events, options.processes, setting, source);
  const DetailPlan common = {
      .sums = std::min(kSumsOfJob / std::max<size_t>(processes.size(), 1), kMostSumsOfProcess),
      .since = setting.Relative(options.since),
      .until = setting.Relative(options.until),
      .anchors = Anchors(setting, diagnosis)};
  options.for_each(processes.size(), [&](ProcessIndex index) {
    DetailPlan plan = common;
    plan.singles = shares[index];
    AddHistory(setting, source, index, plan, options.advance, processes[index]);
    AddLifetime(setting, index, processes[index]);
    processes[index].series.Seal();
  });
  return processes;
}

}  // namespace
}  // namespace report

Result<Report> MakeReport(const model::Job& job, const analysis::Diagnosis& diagnosis,
                          analysis::EventSource& source, const analysis::Clocks& clocks,
                          const ReportOptions& options) {
  if (const Status built = CheckReportIsBuilt(); !built) return built.error();
  const report::Setting setting(job);
  const auto processes = report::Read(setting, diagnosis, source, options);
  report::Tables tables = Tabulate(setting, processes, Connect(setting, processes, clocks));
  // JSON has no raw line break, so one ends it.
  const std::string description =
      Describe(setting, diagnosis, report::CulpritOf(job, diagnosis.verdict, source),
               clocks.Report(setting.span.start, setting.span.end), options, processes, tables) +
      "\n";
  std::vector<std::string_view> parts = {description};
  for (const report::Column& column : tables.columns) parts.emplace_back(column.bytes());
  Result<std::string> page = report::FillPage(parts);
  if (!page) return page.error();
  Report made = {std::move(*page)};
  for (const report::ProcessData& data : processes) {
    made.events += data.events;
    made.single_events += data.events - data.summarised;
  }
  return made;
}

}  // namespace uctrace::exports
