#include "cli/views/diff.h"

#include "analysis/caveats.h"
#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/job_summary.h"
#include "jobs/history/job_history.h"

namespace uctrace::cli {
namespace {

class Diff : public Command {
 public:
  Help Describe() const override {
    return {.name = "diff",
            .summary =
                "Show what changed between two runs: settings, protocols, time by call and phase",
            .details =
                "A and B are each a job's id, or a path whose newest job is meant. Without B it\n"
                "is the newest job, and without both A is the one before that. Versions and\n"
                "transports are compared too. The exit status is 0 whether or not they differ.",
            .examples = {{"diff", "The last two jobs"},
                         {"diff 4711.0 4712.0", "Two jobs by their ids"},
                         {"diff before/ after/ --format json", "Two work paths, for a script"}}};
  }

  void Declare(Options& options) override {
    options.Positional("A", IntoNonEmpty(first_), "The run to compare with");
    options.Positional("B", IntoNonEmpty(second_), "The run that may have changed");
    options.Value("--work-path", "DIR", IntoNonEmpty(work_path_),
                  "Where to look for ids (default: as the other commands do)");
    options.Flag("--all", all_, "Show every row, also those that are alike");
    DeclareNodes(options, nodes_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    if (const Status named = NameTheLastTwo(); !named) return Fail(named.error());
    auto a = jobs::Load(Select(first_), {.records = true});
    if (!a) return Fail({"A: " + a.error().message});
    auto b = jobs::Load(Select(second_), {.records = true});
    if (!b) return Fail({"B: " + b.error().message});
    if (a->job.id == b->job.id && a->entry.start_time == b->entry.start_time) {
      Note("A and B are the same job");
    }
    const ComparedRun first = Profiled("A", a->job);
    const ComparedRun second = Profiled("B", b->job);
    if (format_ == Format::kJson) {
      WriteComparison(first, second, out);
      return kAnswered;
    }
    for (const auto& [side, selected] : {std::pair("A", &*a), std::pair("B", &*b)}) {
      selected->jobs_passed_over = 0;  // There is no --job to name them with.
      out.Print("{}: ", side);
      PrintHeading(*selected, out);
    }
    PrintComparison(first, second, all_, out);
    return kAnswered;
  }

 private:
  static ComparedRun Profiled(const std::string& side, model::Job& job) {
    jobs::JobHistory history(job);
    ComparedRun run{job, analysis::ProfileOf(job, history)};
    if (!job.problems.empty() || !analysis::MissingRanks(job).empty() ||
        !analysis::FindCaveats(job).empty()) {
      Note("about " + side + ", job " + job.id + ":");
      NoteCaveats(job);
    }
    return run;
  }

  // An empty `name` is the newest job. No id has a slash.
  jobs::Query Select(const std::string& name) const {
    std::error_code absent;
    const bool is_path =
        name.find('/') != std::string::npos || std::filesystem::is_directory(name, absent);
    return is_path ? jobs::Query{name} : jobs::Query{work_path_, name, nodes_};
  }

  Status NameTheLastTwo() {
    if (!first_.empty()) return Ok{};
    const Result<store::Catalog> catalog = jobs::List({work_path_, "", nodes_});
    if (!catalog) return catalog.error();
    const std::vector<store::JobEntry>& jobs = catalog->jobs;
    if (jobs.size() < 2) {
      return Error{fmt::format("it takes two jobs, and {} recorded",
                               jobs.empty() ? "none is" : "only one is")};
    }
    first_ = jobs[jobs.size() - 2].id;
    second_ = jobs.back().id;
    return Ok{};
  }

  std::string first_;
  std::string second_;
  std::string work_path_;
  jobs::NodeOptions nodes_;
  bool all_ = false;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeDiff() { return std::make_unique<Diff>(); }

}  // namespace uctrace::cli
