#include <algorithm>
#include <functional>

#include "analysis/names.h"
#include "analysis/totals/site_totals.h"
#include "analysis/totals/time_use.h"
#include "cli/print/table.h"
#include "cli/views/annotations.h"
#include "cli/views/stats.h"
#include "cli/views/stats_parts.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::RankOrPlace;
using model::SizeText;
using std::to_string;

constexpr size_t kExtremeRanks = 3;

std::string SizeUnlessZero(uint64_t bytes) { return bytes == 0 ? "" : SizeText(bytes); }
std::string TimeUnlessZero(model::DurationNs time) {
  return time == 0 ? "" : model::DurationText(time);
}

class Sections {
 public:
  Sections(const model::Job& job, bool all, Output& out) : job_(job), all_(all), out_(out) {}

  // The rank that waits least is the one that the others wait for, so it comes first.
  void Waits(std::vector<analysis::WaitTotal> waits) {
    const size_t count = waits.size();
    if (!all_) {
      std::ranges::stable_sort(waits, {}, [](auto& wait) { return wait.waited / wait.run; });
      if (count > 2 * kExtremeRanks) {
        waits.erase(waits.begin() + kExtremeRanks, waits.end() - kExtremeRanks);
      }
    }
    Print(waits.size() == count
              ? "Time waited in MPI"
              : fmt::format("Time waited in MPI: the least and the most of {} ranks", count),
          waits, {{"RANK", kRight}, {"RUN", kRight}, {"WAITED", kRight}, {"SHARE", kRight}},
          [&](const analysis::WaitTotal& wait) -> Table::Row {
            return {RankOrPlace(job_.processes[wait.process]), analysis::TimeSpentText(wait.run),
                    analysis::TimeSpentText(wait.waited),
                    analysis::ShareText(wait.waited, wait.run)};
          });
  }

  void Calls(std::string_view title, const std::vector<analysis::CallTotal>& calls) {
    std::vector<analysis::CallSummary> rows;
    if (all_) {
      for (const analysis::CallTotal& call : calls) rows.push_back({call, {call.process}});
    } else {
      rows = analysis::SummarizeCalls(calls);
    }
    const bool has_ranks = std::ranges::any_of(job_.processes, [](auto& p) { return p.rank >= 0; });
    Print(title, rows,
          {{"CALL"},
           {has_ranks ? "RANKS" : "PROCESSES"},
           {"COUNT", kRight},
           {"FRUITLESS", kRight},
           {"BYTES", kRight},
           {"TIME", kRight},
           {has_ranks ? "MOST IN ONE RANK" : "MOST IN ONE PROCESS"}},
          [&](const analysis::CallSummary& row) -> Table::Row {
            const bool spread = row.processes.size() > 1 && row.longest > 0;
            return {std::string(row.sum.name),
                    analysis::ShortGroupName(job_, row.processes),
                    to_string(row.sum.count),
                    UnlessZero(row.sum.fruitless),
                    SizeUnlessZero(row.sum.bytes),
                    TimeUnlessZero(row.sum.time),
                    spread ? fmt::format("{} ({})", model::DurationText(row.longest),
                                         analysis::GroupName(job_, {row.sum.process}))
                           : ""};
          });
  }

  void Sites(const std::vector<analysis::ProcessIndex>& processes) {
    std::map<analysis::CallPlace, SiteRow> sites;
    std::map<std::pair<analysis::CallPlace, analysis::CallPlace>, StretchRow> stretches;
    for (const analysis::ProcessIndex index : processes) {
      for (const auto& [place, total] : analysis::CountSites(job_.processes[index])) {
        SiteRow& site = sites.try_emplace(place, SiteRow{place}).first->second;
        site.sum += total;
        site.processes.push_back(index);
        for (const auto& [from, time] : total.stretches) {
          StretchRow& row =
              stretches.try_emplace({from, place}, StretchRow{from, place}).first->second;
          row.time += time;
          row.longest = std::max(row.longest, {time, index});
        }
      }
    }
    Print("MPI call sites", Longest(sites, [](const SiteRow& row) { return row.sum.time; }),
          {{"CALL"}, {"SITE"}, {"RANKS"}, {"COUNT", kRight}, {"BYTES", kRight}, {"TIME", kRight}},
          [&](const SiteRow& row) -> Table::Row {
            return {std::string(row.place.call),
                    row.place.site,
                    analysis::ShortGroupName(job_, row.processes),
                    to_string(row.sum.count),
                    SizeUnlessZero(row.sum.bytes),
                    analysis::TimeSpentText(row.sum.time)};
          });
    Print("Time outside MPI, from one call to the next",
          Longest(stretches, [](const StretchRow& row) { return row.time; }),
          {{"FROM"}, {"TO"}, {"TIME", kRight}, {"MOST IN ONE RANK"}},
          [&](const StretchRow& row) -> Table::Row {
            return {analysis::PlaceText(row.from), analysis::PlaceText(row.to),
                    analysis::TimeSpentText(row.time),
                    processes.size() == 1
                        ? ""
                        : fmt::format("{} ({})", analysis::TimeSpentText(row.longest.first),
                                      analysis::GroupName(job_, {row.longest.second}))};
          });
  }

  void Pairs(std::vector<analysis::PairTotal> pairs) {
    if (!all_) std::ranges::stable_sort(pairs, std::greater(), &analysis::PairTotal::bytes);
    Print("Point-to-point messages", pairs,
          {{"FROM", kRight},
           {"TO", kRight},
           {"MESSAGES", kRight},
           {"BYTES", kRight},
           {"MEAN", kRight}},
          [&](const analysis::PairTotal& pair) -> Table::Row {
            return {RankOrPlace(job_.processes[pair.src]),
                    pair.dst_rank >= 0 ? to_string(pair.dst_rank) : "?", to_string(pair.messages),
                    SizeText(pair.bytes),
                    SizeText(pair.bytes / std::max<uint64_t>(pair.messages, 1))};
          });
  }

  void Transports(const std::vector<analysis::TransportTotal>& transports) {
    std::vector<analysis::TransportSummary> rows;
    if (all_) {
      for (const analysis::TransportTotal& row : transports) rows.push_back({row, {row.src}});
    } else {
      rows = analysis::SummarizeTransports(transports);
    }
    Print("Transports (UCT)", rows,
          {{"TRANSPORT"},
           {"DEVICE"},
           {"OPERATION"},
           {"ISSUED BY"},
           {"PEER"},
           {"COUNT", kRight},
           {"BYTES", kRight},
           {"RETRIES", kRight},
           {"ERRORS", kRight}},
          [&](const analysis::TransportSummary& row) -> Table::Row {
            const analysis::TransportTotal& sum = row.sum;
            const std::string peer = sum.dst ? RankOrPlace(job_.processes[*sum.dst]) : "?";
            return {sum.transport.empty() ? "?" : std::string(sum.transport),
                    std::string(sum.device),
                    std::string(sum.op),
                    analysis::ShortGroupName(job_, row.processes),
                    all_ ? peer : "",
                    to_string(sum.count),
                    SizeText(sum.bytes),
                    UnlessZero(sum.retries),
                    UnlessZero(sum.errors)};
          });
  }

  void Annotations(const std::vector<analysis::ProcessIndex>& processes) {
    printed_ |= PrintAnnotationTotals(job_, processes, all_, out_);
  }

  void Finish() {
    if (!printed_) out_.Write("\nNo calls were recorded.\n");
  }

 private:
  struct SiteRow {
    analysis::CallPlace place;
    analysis::SiteTotal sum;
    std::vector<analysis::ProcessIndex> processes;
  };

  struct StretchRow {
    analysis::CallPlace from;
    analysis::CallPlace to;
    double time = 0;
    std::pair<double, analysis::ProcessIndex> longest;
  };

  // The longest first. Without --all, none under a thousandth of that.
  template <typename Key, typename Row, typename Time>
  std::vector<Row> Longest(const std::map<Key, Row>& by_key, const Time& time_of) const {
    std::vector<Row> rows;
    rows.reserve(by_key.size());
    for (const auto& [key, row] : by_key) rows.push_back(row);
    std::ranges::stable_sort(rows, std::greater(), time_of);
    const double least = all_ || rows.empty() ? 0 : time_of(rows.front()) / 1000;
    std::erase_if(rows, [&](const Row& row) { return time_of(row) < least; });
    return rows;
  }

  template <typename Item, typename MakeRow>
  void Print(std::string_view title, const std::vector<Item>& items, std::vector<Column> columns,
             const MakeRow& make_row) {
    printed_ |= !items.empty();
    PrintSection(title, items, std::move(columns), all_, out_, make_row);
  }

  const model::Job& job_;
  bool all_;
  Output& out_;
  bool printed_ = false;
};

}  // namespace

void PrintStatistics(const model::Job& job, const analysis::Statistics& statistics,
                     const GpuStatistics& gpus, bool all, Output& out) {
  Sections sections(job, all, out);
  sections.Waits(statistics.waits);
  sections.Annotations(statistics.processes);
  sections.Calls("MPI calls", statistics.mpi_calls);
  sections.Sites(statistics.processes);
  sections.Pairs(statistics.pairs);
  sections.Calls("UCP calls", statistics.ucp_calls);
  sections.Transports(statistics.transports);
  for (const auto& [layer, calls] : statistics.other_calls) {
    sections.Calls(fmt::format("{} calls", layer), calls);
  }
  PrintGpuStatistics(job, gpus, all, out);
  sections.Finish();
}

}  // namespace uctrace::cli
