#include "cli/views/events.h"

#include <algorithm>

#include "analysis/names.h"
#include "cli/caveat_report.h"
#include "cli/commands.h"
#include "cli/filter_options.h"
#include "cli/job_selection.h"
#include "cli/views/clocks.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::ProcessIndex;

void NoteWrappedRings(const model::Job& job, const std::vector<analysis::Coverage>& coverage) {
  std::vector<ProcessIndex> wrapped;
  uint64_t overwritten = 0;
  model::TimeNs since = 0;
  model::TimeNs last = 0;
  for (const analysis::Coverage& span : coverage) {
    last = std::max(last, span.last);
    if (!span.complete_since) continue;
    wrapped.push_back(span.process);
    overwritten += span.overwritten;
    since = std::max(since, *span.complete_since);
  }
  if (wrapped.empty()) return;
  Note(
      fmt::format("{}: the rings have wrapped and {} are gone; the timeline is whole for its last "
                  "{}, from {}. UCTRACE_BUFFER_SIZE sets how much is kept.",
                  analysis::GroupName(job, wrapped), model::CountText(overwritten, "older event"),
                  model::DurationText(last - since), model::PreciseTimeText(since)));
}

bool HasCallers(const model::Process& process) {
  return std::ranges::any_of(
      process.sites, [](const model::Site& site) { return site.op != 0 && !site.callers.empty(); });
}

// Loading the tables has already found a file that was cut off.
void AddNewProblems(const std::vector<model::Problem>& found, std::vector<model::Problem>& known) {
  for (const model::Problem& problem : found) {
    const auto same = [&](const model::Problem& other) {
      return other.path == problem.path && other.message == problem.message;
    };
    if (std::ranges::none_of(known, same)) known.push_back(problem);
  }
}

// By the rings that are shown, and all tables. Damage is reported when the rings are read again.
analysis::Clocks FitClocks(const model::Job& job, const std::vector<ProcessIndex>& chosen) {
  return analysis::Clocks(job, [&](ProcessIndex index) -> std::optional<model::Process> {
    if (!std::ranges::binary_search(chosen, index)) return std::nullopt;
    std::vector<model::Problem> damage;
    auto whole = store::LoadProcess(job.processes[index].dump.directory,
                                    recorder::Parts::kTablesAndRings, &damage);
    if (!whole || !damage.empty()) return std::nullopt;
    return std::move(*whole);
  });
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
    selection_.Declare(options);
    DeclareProcessFilter(options, processes_);
    options.Repeated("--peer", "RANKS", IntoNumbers(filter_.peers), "Only to or from these ranks");
    options.Repeated("--layer", "LAYERS", IntoLayers(filter_.layers),
                     "Only mpi, ucp, uct or application");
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
    auto selected = selection_.Load();
    if (!selected) return Fail(selected.error());
    model::Job& job = selected->job;
    const auto chosen = ChooseProcesses(job, processes_);
    if (!chosen) {
      NoteCaveats(job);
      return Fail(chosen.error());
    }
    const analysis::Clocks clocks = FitClocks(job, *chosen);
    clocks.Correct(job);
    if (since_) filter_.since = since_->In(analysis::SpanOf(job));
    if (until_) filter_.until = until_->In(analysis::SpanOf(job));

    const analysis::Links links(job);
    const std::vector<analysis::Coverage> coverage = LoadEvents(job, links, clocks, *chosen);
    NoteCaveats(job);
    if (coverage.empty()) return Fail({"no events of job " + job.id + " can be read"});
    NoteWrappedRings(job, coverage);
    for (const std::string& sentence : filter_.HopelessPatterns(job)) Note(sentence);
    if (callers_ && std::ranges::none_of(job.processes, HasCallers)) {
      Note("no callers were recorded; run the job with UCTRACE_BACKTRACE=8 to have 8 of each call");
    }

    analysis::Timeline timeline(job);
    while (timeline.remaining() > last_) timeline.Next();
    const analysis::TimeSpan shown = timeline.Span().value_or(analysis::SpanOf(job));
    const analysis::ClockReport report = clocks.Report(shown.start, shown.end);
    if (format_ == Format::kJson) {
      WriteEvents(job, coverage, report, links, timeline, out);
    } else {
      PrintHeadingAndClocks(*selected, report, out);
      PrintEvents(links, timeline, callers_, out);
    }
    return kAnswered;
  }

 private:
  // Reads one process's rings at a time and keeps only what matches, so that a narrow question
  // about a large job needs little memory.
  std::vector<analysis::Coverage> LoadEvents(model::Job& job, const analysis::Links& links,
                                             const analysis::Clocks& clocks,
                                             const std::vector<ProcessIndex>& chosen) const {
    std::vector<analysis::Coverage> coverage;
    for (const ProcessIndex index : chosen) {
      model::Process& process = job.processes[index];
      std::vector<model::Problem> damage;
      auto whole =
          store::LoadProcess(process.dump.directory, recorder::Parts::kTablesAndRings, &damage);
      if (!whole) {
        job.problems.push_back({process.dump.directory, whole.error().message, process.rank});
        continue;
      }
      AddNewProblems(damage, job.problems);
      process = std::move(*whole);
      clocks.Correct(index, process);
      coverage.push_back(analysis::CoverageOf(job, index));
      std::vector<model::Event>& events = process.events;
      std::erase_if(events, [&](auto& event) { return !filter_.Admits(links.Link(index, event)); });
      if (events.size() > last_) events.erase(events.begin(), events.end() - std::ptrdiff_t(last_));
      events.shrink_to_fit();
    }
    return coverage;
  }

  JobSelection selection_;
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
