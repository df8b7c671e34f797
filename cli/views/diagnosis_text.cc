#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/names.h"
#include "cli/table.h"
#include "cli/views/diagnosis.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::Evidence;
using analysis::Finding;
using analysis::ProcessIndex;

struct Style {
  size_t rows;
  size_t variants;        // Rows of one call and site.
  size_t callers;         // Lines below one row.
  std::string_view lead;  // Begins each line.
};
constexpr Style kFull = {24, 6, 6, ""};
constexpr Style kBrief = {8, 3, 1, "uctrace: "};  // It stands amid the job's own output.

struct Row {
  Evidence text;
  std::vector<ProcessIndex> processes;
};

// Equal facts share a row. So do those of one call and site once it has had enough rows: in a ring
// of thousands, every rank names another peer.
std::vector<Row> GroupAlike(const std::vector<Evidence>& facts, size_t most_variants) {
  using Texts = std::pair<std::string_view, std::string_view>;
  using Variant = std::pair<Texts, std::vector<analysis::Caller>>;
  struct Place {
    std::map<Variant, size_t> variants;
    size_t rest = 0;
  };
  std::map<Texts, Place> places;
  std::vector<Row> rows;
  for (const Evidence& fact : facts) {
    Place& place = places[{fact.call, fact.site}];
    const Variant variant = {{fact.detail, fact.note}, fact.callers};
    if (const auto found = place.variants.find(variant); found != place.variants.end()) {
      rows[found->second].processes.push_back(fact.process);
    } else if (place.rest == 0) {
      const bool room = place.variants.size() < most_variants;
      (room ? place.variants[variant] : place.rest) = rows.size();
      rows.push_back({fact, {fact.process}});
    } else {
      Row& rest = rows[place.rest];
      if (rest.text.detail != fact.detail) rest.text.detail = "...";
      if (rest.text.note != fact.note) rest.text.note = "...";
      if (rest.text.callers != fact.callers) rest.text.callers.clear();
      rest.processes.push_back(fact.process);
    }
  }
  return rows;
}

std::string Who(const model::Job& job, std::vector<ProcessIndex> processes) {
  std::ranges::sort(processes);
  processes.erase(std::ranges::unique(processes).begin(), processes.end());
  constexpr size_t kLongest = 30;
  const std::string name = analysis::GroupName(job, processes);
  return name.size() <= kLongest || processes.size() == 1
             ? name
             : analysis::ShortGroupName(job, processes);
}

void AddCallers(const std::vector<analysis::Caller>& callers, Style style, Table& table) {
  for (const analysis::Caller& caller : callers | std::views::take(style.callers)) {
    table.Add({std::string(style.lead), "", "", "", caller.site,
               caller.function.empty() ? "caller" : "called from " + caller.function});
    if (caller.function == "main") break;
  }
}

void PrintFinding(const model::Job& job, const Finding& finding, Style style, Output& out) {
  const auto print = [&](const std::string& line) {
    out.Print("{}{}\n", style.lead, model::Printable(line));
  };
  print(fmt::format("{}: {}", Title(finding.kind), finding.summary));
  const std::vector<Row> rows = GroupAlike(finding.evidence, style.variants);
  Table table({{}, {}, {}, {}, {}, {}}, style.lead.empty() ? 2 : 0);
  for (size_t i = 0; i < std::min(rows.size(), style.rows); ++i) {
    const Evidence& text = rows[i].text;
    table.Add({std::string(style.lead), Who(job, rows[i].processes), text.call, text.detail,
               text.site, text.note});
    AddCallers(text.callers, style, table);
  }
  table.Print(out);
  if (rows.size() > style.rows) {
    print(fmt::format("  and {}; diagnose --format json lists all",
                      model::CountText(rows.size() - style.rows, "more row")));
  }
  for (const std::string& note : finding.notes) print(note);
  if (!finding.advice.empty()) print(finding.advice);
}

}  // namespace

void PrintDiagnosis(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out) {
  PrintFinding(job, diagnosis.verdict, kFull, out);
  for (const Finding& finding : diagnosis.others) {
    out.Write("\n");
    PrintFinding(job, finding, kFull, out);
  }
}

void PrintVerdictBriefly(const model::Job& job, const analysis::Diagnosis& diagnosis, Output& out) {
  PrintFinding(job, diagnosis.verdict, kBrief, out);
  for (const Finding& finding : diagnosis.others) {
    if (finding.kind == analysis::FindingKind::kGpuError) PrintFinding(job, finding, kBrief, out);
  }
}

}  // namespace uctrace::cli
