#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/totals/time_use.h"
#include "cli/print/table.h"
#include "cli/views/diff.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::Tally;
using analysis::TallyPairing;
using analysis::TextPairing;
using analysis::TimeSpentText;

constexpr size_t kTopChanges = 12;

// "+12%", "x3.4", "/3.4"
std::string RatioText(double a, double b) {
  if (a <= 0 || b <= 0) return "";
  const double factor = std::max(a, b) / std::min(a, b);
  if (factor >= 2) return fmt::format("{}{:.{}f}", b > a ? 'x' : '/', factor, factor < 10 ? 1 : 0);
  const double percent = std::round(100 * (b - a) / a);
  return percent == 0 ? "0%" : fmt::format("{:+.0f}%", percent);
}

std::string OrUnknown(const std::string& name) { return name.empty() ? "?" : name; }
std::string CountOf(const Tally& tally) { return std::to_string(tally.count); }
std::string BytesOf(const Tally& tally) { return model::SizeText(tally.bytes); }
std::string TimeOf(const Tally& tally) { return TimeSpentText(tally.ns); }

double Mean(const Tally& tally) {
  return tally.count == 0 ? 0 : tally.ns / static_cast<double>(tally.count);
}
std::string MeanOf(const Tally& tally) { return TimeSpentText(Mean(tally)); }

std::string SizesOf(const Tally& tally) {
  if (tally.smallest == kUnknownBytes) return "?";
  const std::string smallest = model::SizeText(tally.smallest);
  return tally.smallest == tally.largest ? smallest
                                         : smallest + " to " + model::SizeText(tally.largest);
}

// Two columns, one for each run.
struct Measure {
  std::string title;
  std::string (*text)(const Tally&);
};

class DiffSections {
 public:
  DiffSections(bool all, Output& out) : all_(all), out_(out) {}

  void Runs(const analysis::Profile& a, const analysis::Profile& b) {
    Table table({{""}, {"A", kRight}, {"B", kRight}, {"CHANGE", kRight}}, /*indent=*/2);
    table.Add({"processes", std::to_string(a.processes), std::to_string(b.processes)});
    table.Add({"nodes", std::to_string(a.hosts), std::to_string(b.hosts)});
    if (a.run > 0 && b.run > 0) {
      table.Add({"run", TimeSpentText(a.run), TimeSpentText(b.run), RatioText(a.run, b.run)});
      table.Add(
          {"waited in MPI", analysis::ShareText(a.waited, 1), analysis::ShareText(b.waited, 1)});
    }
    out_.Write("\n");
    table.Print(out_);
  }

  void Texts(std::string_view title, const std::vector<TextPairing>& rows, const char* absent) {
    Table table({{""}, {"A"}, {"B"}}, /*indent=*/2);
    for (const TextPairing& row : Shown(rows)) {
      table.Add({row.key, row.a.value_or(absent), row.b.value_or(absent)});
    }
    Print(title, table, rows.size());
  }

  // Without --all, those that are alike are left out.
  void Counts(std::string_view title, std::vector<TallyPairing> rows, std::vector<Column> names,
              const std::vector<Measure>& measures) {
    if (rows.empty()) return;
    std::erase_if(rows, [&](const TallyPairing& row) { return !all_ && row.a == row.b; });
    Tallies(title, rows, std::move(names), measures);
  }

  void Times(std::string_view title, const std::vector<TallyPairing>& rows,
             std::vector<Column> names) {
    if (rows.empty()) return;
    Tallies(title, rows, std::move(names),
            {{"COUNT", CountOf}, {"MEAN", MeanOf}, {"TOTAL", TimeOf}},
            /*with_change=*/true);
  }

 private:
  template <typename Row>
  std::span<const Row> Shown(const std::vector<Row>& rows) const {
    return std::span(rows).first(all_ ? rows.size() : std::min(rows.size(), kTopChanges));
  }

  void Tallies(std::string_view title, const std::vector<TallyPairing>& rows,
               std::vector<Column> columns, const std::vector<Measure>& measures,
               bool with_change = false) {
    const size_t names = columns.size();
    for (const Measure& measure : measures) {
      columns.insert(columns.end(), {{measure.title + " A", kRight}, {"B", kRight}});
    }
    columns.push_back({"PER CALL", kRight});
    Table table(std::move(columns), /*indent=*/2);
    for (const TallyPairing& row : Shown(rows)) {
      Table::Row cells;
      for (size_t i = 0; i < names; ++i) cells.push_back(OrUnknown(row.key.at(i)));
      for (const Measure& measure : measures) {
        cells.push_back(row.a ? measure.text(*row.a) : "-");
        cells.push_back(row.b ? measure.text(*row.b) : "-");
      }
      if (with_change && row.a && row.b) cells.push_back(RatioText(Mean(*row.a), Mean(*row.b)));
      table.Add(std::move(cells));
    }
    Print(title, table, rows.size());
  }

  void Print(std::string_view title, Table& table, size_t rows) {
    out_.Print("\n{}{}\n", title, rows == 0 ? ": the same" : "");
    table.Print(out_);
    if (!all_ && rows > kTopChanges)
      out_.Print("  ... and {} more; see --all\n", rows - kTopChanges);
  }

  bool all_;
  Output& out_;
};

void PrintCause(const TallyPairing& phase, Output& out) {
  const auto [a, b] = std::pair(phase.a.value_or(Tally{}), phase.b.value_or(Tally{}));
  out.Print("\nThe code {}{} got {}: from {} to {} over all ranks.\n",
            phase.key[0] == "?" ? "before " : "between " + phase.key[0] + " and ", phase.key[1],
            b.ns > a.ns ? "slower" : "faster", TimeOf(a), TimeOf(b));
}

}  // namespace

void PrintComparison(const ComparedRun& a, const ComparedRun& b, bool all, Output& out) {
  const analysis::Comparison changes = analysis::Compare(a.profile, b.profile);
  DiffSections sections(all, out);
  sections.Runs(a.profile, b.profile);
  if (changes.cause) PrintCause(*changes.cause, out);
  sections.Texts("Versions", changes.versions, "none");
  sections.Texts("Settings", changes.settings, "not set");
  sections.Counts(a.profile.whole && b.profile.whole
                      ? "Protocols"
                      : "Protocols, in the events that are kept (run --trace keeps all)",
                  changes.protocols, {{"CALL"}, {"PROTOCOL"}, {"TRANSPORT"}},
                  {{"MESSAGES", CountOf}, {"SIZES", SizesOf}});
  sections.Counts("Transports", changes.transports, {{"TRANSPORT"}, {"DEVICE"}, {"OPERATION"}},
                  {{"COUNT", CountOf}, {"BYTES", BytesOf}});
  sections.Times("Time in MPI calls, over all ranks", changes.calls, {{"CALL"}});
  sections.Times("Time at call sites, over all ranks", changes.sites, {{"CALL"}, {"SITE"}});
  sections.Counts("Time outside MPI, from one call to the next, over all ranks", changes.phases,
                  {{"FROM"}, {"TO"}}, {{"TOTAL", TimeOf}});
  sections.Times("Time in regions, over all ranks", changes.regions, {{"REGION"}});
}

}  // namespace uctrace::cli
