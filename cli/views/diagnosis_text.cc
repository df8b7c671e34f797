#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/names.h"
#include "cli/print/table.h"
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
  size_t quotes;          // Groups of ranks whose output is shown.
  std::string_view lead;  // Begins each line.
};
constexpr Style kFull = {24, 6, 4, 4, ""};
constexpr Style kBrief = {8, 3, 1, 0, "uctrace: "};  // It stands amid the job's own output.

struct Row {
  Evidence text;
  std::vector<ProcessIndex> processes;
};

// Equal facts share a row. So do those of one call and site once it has had enough rows: in a ring
// of thousands, every rank names another peer.
std::vector<Row> GroupAlike(const std::vector<Evidence>& facts, size_t most_variants) {
  using Texts = std::pair<std::string_view, std::string_view>;
  using Variant = std::pair<Texts, std::vector<analysis::Caller>>;
  struct RowGroup {
    std::map<Variant, size_t> variants;
    size_t rest = 0;
  };
  std::map<Texts, RowGroup> places;
  std::vector<Row> rows;
  for (const Evidence& fact : facts) {
    RowGroup& place = places[{fact.call, fact.site}];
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
      if (rest.text.callees != fact.callees) rest.text.callees.clear();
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

void AddNeighbours(const Evidence& fact, Style style, Table& table) {
  // A site without a line is only its function's name and an address.
  const auto add = [&](const analysis::Caller& frame, const char* relation, const char* role) {
    const bool has_line = !frame.function.empty() && !frame.site.starts_with(frame.function + " (");
    table.Add({std::string(style.lead), "", "", "",
               has_line || frame.function.empty() ? frame.site : frame.function,
               has_line ? relation + frame.function : role});
  };
  for (const analysis::Caller& callee : fact.callees | std::views::take(style.callers))
    add(callee, "inside ", "callee");
  for (const analysis::Caller& caller : fact.callers | std::views::take(style.callers)) {
    add(caller, "called from ", "caller");
    if (caller.function == "main" || caller.function == "MAIN__") break;
  }
}

std::string QuoteHeading(const model::Job& job, const analysis::Quote& quote) {
  const std::vector<ProcessIndex> others(quote.processes.begin() + 1, quote.processes.end());
  return fmt::format("Output of {}{}:", analysis::GroupName(job, {quote.processes[0]}),
                     others.empty() ? "" : ", and much the same of " + Who(job, others));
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
    AddNeighbours(text, style, table);
  }
  table.Print(out);
  if (rows.size() > style.rows) {
    print(fmt::format("  and {}; diagnose --format json lists all",
                      model::CountText(rows.size() - style.rows, "more row")));
  }
  for (const analysis::Quote& quote : finding.output | std::views::take(style.quotes)) {
    print(QuoteHeading(job, quote));
    for (const std::string& line : quote.lines) print("  | " + line);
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
