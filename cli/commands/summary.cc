#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "jobs/observer.h"
#include "jobs/site/tally.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using jobs::TallyBy;
using jobs::TallyRow;

// In the order of TallyBy.
constexpr std::array<std::string_view, 4> kGroupings = {"verdict", "host", "program", "user"};

std::string_view NameOf(TallyBy by) { return kGroupings.at(static_cast<size_t>(by)); }

std::string HoursText(double hours) { return fmt::format("{:.{}f}", hours, hours < 10 ? 3 : 1); }

void PrintTally(const std::vector<TallyRow>& rows, TallyBy by, Output& out) {
  if (rows.empty()) return out.Write("No job fits.\n");
  std::string title(NameOf(by));
  std::ranges::transform(title, title.begin(), toupper);
  Table table({{title},
               {"JOBS", kRight},
               {"FAILED", kRight},
               {"CULPRIT", kRight},
               {"CORE-HOURS", kRight},
               {"LOST", kRight}});
  for (const TallyRow& row : rows) {
    table.Add({row.name, std::to_string(row.jobs), std::to_string(row.failed),
               by == TallyBy::kHost ? std::to_string(row.culprit) : "", HoursText(row.core_hours),
               HoursText(row.core_hours_lost)});
  }
  table.Print(out);
  for (const TallyRow& row : rows) {
    if (!row.suspect) continue;
    out.Print(
        "\nSuspect: {} was the culprit in {} jobs. Its share of all jobs would explain {:.1f}.\n",
        model::Printable(row.name), row.culprit, row.expected);
  }
}

void WriteTallyRow(const TallyRow& row, TallyBy by, JsonWriter& json) {
  json.Member(NameOf(by), row.name);
  json.Member("jobs", row.jobs);
  json.Member("failed", row.failed);
  json.Member("core_hours", row.core_hours);
  json.Member("core_hours_lost", row.core_hours_lost);
  if (by != TallyBy::kHost) return;
  json.Member("culprit", row.culprit);
  json.Member("culprit_expected", row.expected);
  json.Member("suspect", row.suspect);
}

class Summary : public Command {
 public:
  Help Describe() const override {
    return {.name = "summary",
            .summary = "Count jobs and their lost core-hours by verdict, host, program or user",
            .details =
                "By host, it points out one that is the culprit far more often than its share of\n"
                "the jobs explains.",
            .examples = {{"summary --since 7d", "How the last week's jobs ended"},
                         {"summary --by host --nodes 'gpu[001-128]'", "Which node breaks jobs"}}};
  }

  void Declare(Options& options) override {
    const auto set_grouping = [this](const std::string& value) -> Status {
      const auto found = std::ranges::find(kGroupings, value);
      if (found == kGroupings.end())
        return Error{"'" + value + "' is not verdict, host, program or user"};
      by_ = static_cast<TallyBy>(found - kGroupings.begin());
      return Ok{};
    };
    options.Positional("PATH", IntoNonEmpty(query_.path),
                       "A work path (default: the jobs that `list` shows)");
    options.Value("--by", "verdict|host|program|user", set_grouping,
                  "What to count by (default: verdict)");
    DeclareJobFilter(options, filter_);
    DeclareNodes(options, query_.nodes);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    if (std::ranges::count(kGroupings, query_.path) > 0 && access(query_.path.c_str(), F_OK) != 0) {
      return FailUsage("there is no work path of that name; did you mean --by " + query_.path +
                       "?");
    }
    model::JobFilter wider = filter_;
    wider.failed &= by_ != TallyBy::kHost;  // A host's share is that of all jobs.
    const Result<jobs::Listing> listing = jobs::ListWithRows(query_, wider, /*with_dumps=*/false);
    if (!listing) return Fail(listing.error());
    jobs::NoteProblems(listing->problems);
    const std::vector<TallyRow> rows = jobs::Tally(listing->jobs, by_, filter_.failed);
    if (format_ == Format::kText) {
      PrintTally(rows, by_, out);
      return kAnswered;
    }
    JsonWriter json(out);
    json.Object([&] {
      json.Member("by", NameOf(by_));
      json.Key("rows").Objects(rows, [&](const TallyRow& row) { WriteTallyRow(row, by_, json); });
      WriteProblems(listing->problems, json);
    });
    return kAnswered;
  }

 private:
  jobs::Query query_;
  model::JobFilter filter_;
  TallyBy by_ = TallyBy::kVerdict;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeSummary() { return std::make_unique<Summary>(); }

}  // namespace uctrace::cli
