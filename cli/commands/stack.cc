#include "cli/views/stack.h"

#include "analysis/stack_groups.h"
#include "analysis/totals/timeline.h"
#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/stack_symbols.h"

namespace uctrace::cli {
namespace {

class Stack : public Command {
 public:
  Help Describe() const override {
    return {.name = "stack",
            .summary = "Show where each rank was when it died or was dumped",
            .details =
                "Ranks with the same stack are shown once, and crashes first. A rank without a\n"
                "stack (after SIGKILL) is shown with the call that it was in or had made last.",
            .examples = {{"stack", "Where the newest job crashed"},
                         {"stack --job 4711.0 --rank 17", "One rank of another job"},
                         {"stack --symbol-path ~/build", "Find lines for a stripped program"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    DeclareProcessFilter(options, filter_);
    DeclareSymbolPaths(options, symbol_paths_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    auto selected = jobs::Load(query_, {.earlier = true});
    if (!selected) return Fail(selected.error());
    model::Job& job = selected->job;
    NoteCaveats(job);
    const auto processes = ChooseProcesses(job, filter_);
    if (!processes) return Fail(processes.error());
    const analysis::Clocks clocks(job);
    clocks.Correct(job);
    const StackGroups groups = analysis::GroupByStack(job, *processes);
    const std::vector<std::string> symbol_notes = ResolveShown(job, groups, symbol_paths_);
    for (const std::string& note : symbol_notes) Note(note);
    if (format_ == Format::kJson) {
      WriteStacks(job, groups, symbol_notes, out);
    } else {
      const model::TimeNs end = analysis::SpanOf(job).end;
      PrintHeadingAndClocks(*selected, clocks.Report(end, end), out);
      PrintStacks(job, groups, out);
    }
    return kAnswered;
  }

 private:
  jobs::Query query_;
  analysis::ProcessFilter filter_;
  std::vector<std::filesystem::path> symbol_paths_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeStack() { return std::make_unique<Stack>(); }

}  // namespace uctrace::cli
