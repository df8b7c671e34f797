#include <unistd.h>

#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/options/output_option.h"
#include "cli/print/progress_bar.h"
#include "cli/views/caveat_report.h"
#include "cli/views/job_summary.h"
#include "export/report/report.h"
#include "jobs/history/job_history.h"
#include "model/text.h"
#include "os/output_file.h"
#include "store/parallel.h"

namespace uctrace::cli {
namespace {

constexpr size_t kMostEvents = 20'000'000;  // A browser has no room for more.
constexpr size_t kMostThreads = 8;          // Login nodes are shared.

class Report : public Command {
 public:
  Help Describe() const override {
    return {.name = "report",
            .summary = "Write a job's findings, timeline and traffic as one web page",
            .details =
                "The page needs no server or network. Its totals are those of stats. Of a large\n"
                "job it holds the newest events one by one, and all others as sums over steps of\n"
                "time. --since, --until and --rank choose other events to hold one by one.\n"
                "A TIME is 2.5s after the job's start, -100ms before its end, or 14:03:07.250.",
            .examples = {{"report -o job.html", "The newest job"},
                         {"report --job 4711.0 --since 60s --until 61s -o job.html",
                          "Another job, with one second in detail"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    options.Value("-o,--output", "FILE", IntoNonEmpty(file_), "The HTML file to write");
    options.Value("--since", "TIME", IntoTime(since_), "Hold single events only from this time on");
    options.Value("--until", "TIME", IntoTime(until_), "Hold single events only up to this time");
    options.Repeated("--rank", "RANKS", IntoNumbers(filter_.ranks),
                     "Hold single events only of these ranks: 3, or 0,4-7");
    options.Value("--events", "N", IntoCount(options_.events),
                  fmt::format("Hold about so many single events (default: {})", options_.events));
    output_.Declare(options);
  }

  int Run(Output& out) override {
    if (file_.empty()) return FailUsage("name the file to write with -o FILE.html");
    if (file_ == "-" && isatty(STDOUT_FILENO) != 0) {
      return FailUsage("a report is not for a terminal; name a file with -o FILE.html");
    }
    if (options_.events > kMostEvents) {
      return FailUsage(fmt::format("--events: a page can hold at most {}", kMostEvents));
    }
    if (const Status built = exports::CheckReportIsBuilt(); !built) return Fail(built.error());
    auto file = os::OutputFile::Open(file_);
    if (!file) return Fail(file.error());
    auto selected = jobs::Load(query_, {.earlier = true, .records = true});
    if (!selected) return Fail(selected.error());

    output_.Apply(selected->job);
    const Result<exports::Report> report = Make(*selected);
    NoteCaveats(selected->job);
    if (!report) return Fail(report.error());
    file->Write(report->page);
    const Result<uint64_t> size = file->Finish();
    if (!size) return Fail(size.error());
    if (file->is_stream()) {
      if (has_output_) Output(STDERR_FILENO).Write(OutputOption::kNotice);
      return kAnswered;
    }
    out.Print("Wrote the report of job {} to {}: {}, {}.\n", model::Printable(selected->job.id),
              model::Printable(file_), model::CountText(report->events, "event"),
              model::SizeText(*size));
    if (report->single_events < report->events) {
      out.Print(
          "It holds {} of them one by one and the others as sums; --since, --until and "
          "--rank choose which.\n",
          report->single_events);
    }
    if (has_output_) out.Write(OutputOption::kNotice);
    return kAnswered;
  }

 private:
  Result<exports::Report> Make(jobs::LoadedJob& selected) {
    model::Job& job = selected.job;
    auto chosen = ChooseProcesses(job, filter_);
    if (!chosen) return chosen.error();
    const analysis::Diagnosis diagnosis = analysis::Diagnose(job);
    has_output_ = !diagnosis.verdict.output.empty();
    jobs::JobHistory history(job);

    const analysis::TimeSpan span = analysis::SpanOf(job);
    if (since_) options_.since = since_->In(span);
    if (until_) options_.until = until_->In(span);
    if (options_.since > options_.until) return Error{"--since is later than --until"};
    if (options_.since > span.end || options_.until < span.start) {
      return Error{fmt::format(
          "--since and --until leave nothing of job {}, which ran for {} from {}", job.id,
          model::DurationText(span.end - span.start), model::TimeText(span.start))};
    }
    const store::JobSummary summary = Summarize(selected.entry);
    options_.program = summary.program;
    options_.ending = summary.ending;
    options_.processes = std::move(*chosen);
    options_.for_each = [](size_t count, const std::function<void(size_t)>& work) {
      const size_t cores = std::thread::hardware_concurrency();
      store::ForEachOnThreads(count, std::min({count, cores, kMostThreads}), work);
    };

    uint64_t events = 0;
    for (size_t index = 0; index < job.processes.size(); ++index) events += history.Size(index);
    ProgressBar progress("Reading", events, ProgressBar::Unit::kEvents);
    options_.advance = [&](uint64_t read) { progress.Advance(read); };
    return exports::MakeReport(job, diagnosis, history, history.clocks(), options_);
  }

  jobs::Query query_;
  OutputOption output_;
  bool has_output_ = false;
  std::string file_;
  std::optional<TimePoint> since_;
  std::optional<TimePoint> until_;
  analysis::ProcessFilter filter_;
  exports::ReportOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeReport() { return std::make_unique<Report>(); }

}  // namespace uctrace::cli
