#include "cli/views/stats.h"

#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/job_summary.h"

namespace uctrace::cli {
namespace {

class Stats : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "stats",
        .summary = "Show a job's totals by rank, call, call site, pair of ranks, transport and GPU",
        .details = "The totals cover the whole run, also after the rings have wrapped.",
        .examples = {{"stats", "Where the newest job's time and bytes went"},
                     {"stats --rank 0-3 --all", "Every row of four ranks, with their peers"},
                     {"stats --job 4711.0 --format json", "Every row, for a script"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    DeclareProcessFilter(options, filter_);
    options.Flag("--all", all_, "Show every row of every rank, not the largest sums");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    const auto selected = jobs::Load(query_);
    if (!selected) return Fail(selected.error());
    const model::Job& job = selected->job;
    NoteCaveats(job);
    const auto processes = ChooseProcesses(job, filter_);
    if (!processes) return Fail(processes.error());
    const analysis::Links links(job);
    const auto statistics = analysis::CountTotals(job, links, *processes);
    const GpuStatistics gpus(job, links, *processes);
    if (format_ == Format::kJson) {
      WriteStatistics(job, statistics, gpus, out);
    } else {
      PrintHeading(*selected, out);
      PrintStatistics(job, statistics, gpus, all_, out);
    }
    return kAnswered;
  }

 private:
  jobs::Query query_;
  analysis::ProcessFilter filter_;
  bool all_ = false;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeStats() { return std::make_unique<Stats>(); }

}  // namespace uctrace::cli
