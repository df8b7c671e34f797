#include "cli/views/events.h"

#include <algorithm>

#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/gap_report.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::ProcessIndex;

bool HasCallers(const model::Process& process) {
  return std::ranges::any_of(
      process.sites, [](const model::Site& site) { return site.op != 0 && !site.callers.empty(); });
}

class Events : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "events",
        .summary = "Show the MPI, UCP and UCT events of all ranks on one timeline",
        .details =
            "A TIME is 2.5s (after the job's start), -100ms (before its end), 14:03:07.250 or\n"
            "'2026-12-25 14:03:07.250'. NAMES are separated by commas, and may hold * and ?.\n"
            "An arrow points the way that the data moves; ? is a peer that cannot be known.",
        .examples = {{"events --last 40", "How the newest job ended"},
                     {"events --rank 3 --layer mpi", "One rank's MPI calls"},
                     {"events --call MPI_Allreduce --transport tcp", "What a call sent over TCP"},
                     {"events --rank 0 --peer 4-7 --since -2s --format json", "For a script"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    DeclareProcessFilter(options, processes_);
    options.Repeated("--peer", "RANKS", IntoNumbers(filter_.peers), "Only to or from these ranks");
    DeclareLayers(options, filter_.layers);
    options.Repeated("--name", "NAMES", IntoWords(filter_.names),
                     "Only these operations: MPI_Send, 'uct_ep_get*'");
    options.Repeated("--call", "NAMES", IntoWords(filter_.calls),
                     "Only these calls of the application, and what they caused");
    options.Repeated("--transport", "NAMES", IntoWords(filter_.transports),
                     "Only UCT operations on these transports: tcp, 'rc*'");
    options.Repeated("--label", "NAMES", IntoWords(filter_.labels),
                     "Only these points, regions and trace objects of the application");
    options.Value("--since", "TIME", IntoTime(since_), "Only from this time on");
    options.Value("--until", "TIME", IntoTime(until_), "Only up to this time");
    options.Value("--last", "N", IntoCount(last_), "Only the last N events that match");
    options.Flag("--callers", callers_,
                 "Show each MPI call's callers, if the job ran with UCTRACE_BACKTRACE=DEPTH");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    auto selected = jobs::Load(query_, {.records = true});
    if (!selected) return Fail(selected.error());
    model::Job& job = selected->job;
    if (const Status known = CheckLayers(job, filter_.layers); !known) return Fail(known.error());
    const auto chosen = ChooseProcesses(job, processes_);
    if (!chosen) {
      NoteCaveats(job);
      return Fail(chosen.error());
    }
    jobs::JobHistory source(job, &*chosen);
    if (since_) filter_.since = since_->In(analysis::SpanOf(job));
    if (until_) filter_.until = until_->In(analysis::SpanOf(job));

    const analysis::Links links(job);
    const analysis::OtherEnds ends(job, links, source, *chosen);
    jobs::MergedHistory history(source, *chosen);
    NoteCaveats(job);
    const auto noted = static_cast<ptrdiff_t>(job.problems.size());
    if (history.coverage().empty()) return Fail({"no events of job " + job.id + " can be read"});
    NoteGaps(job, history);
    for (const std::string& sentence : filter_.HopelessPatterns(job)) Note(sentence);
    if (callers_ && std::ranges::none_of(job.processes, HasCallers)) {
      Note("no callers were recorded; run the job with UCTRACE_BACKTRACE=8 to have 8 of each call");
    }

    const auto admits = [&](ProcessIndex index, const model::Event& event) {
      return filter_.Admits(links.Link(index, event));
    };
    history.Select(admits, {filter_.since, filter_.until}, last_);
    const analysis::TimeSpan shown = history.span().value_or(analysis::SpanOf(job));
    const analysis::ClockReport report = source.clocks().Report(shown.start, shown.end);
    if (format_ == Format::kJson) {
      WriteEvents(job, report, links, ends, history, out);
    } else {
      PrintHeadingAndClocks(*selected, report, out);
      PrintEvents(job, links, ends, history, callers_, out);
    }
    jobs::NoteProblems({job.problems.begin() + noted, job.problems.end()});
    return kAnswered;
  }

 private:
  jobs::Query query_;
  analysis::ProcessFilter processes_;
  analysis::EventFilter filter_;
  std::optional<TimePoint> since_;
  std::optional<TimePoint> until_;
  size_t last_ = SIZE_MAX;
  bool callers_ = false;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeEvents() { return std::make_unique<Events>(); }

}  // namespace uctrace::cli
