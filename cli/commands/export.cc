#include <unistd.h>

#include <algorithm>

#include "analysis/names.h"
#include "cli/commands.h"
#include "cli/options/filter_options.h"
#include "cli/options/job_selection.h"
#include "cli/print/progress_bar.h"
#include "cli/views/caveat_report.h"
#include "export/formats.h"
#include "jobs/history/job_history.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

enum class FileFormat : uint8_t { kPerfetto, kOtf2, kCsv };

struct Written {
  exports::Tally tally;
  std::string file;
  uint64_t bytes = 0;
};

ValueParser IntoFileFormat(std::optional<FileFormat>& target) {
  return [&target](const std::string& value) -> Status {
    if (value == "perfetto") target = FileFormat::kPerfetto;
    if (value == "otf2") target = FileFormat::kOtf2;
    if (value == "csv") target = FileFormat::kCsv;
    if (!target) return Error{"'" + value + "' is not perfetto, otf2 or csv"};
    return Ok{};
  };
}

std::optional<FileFormat> FormatOfName(const std::string& name) {
  if (name.ends_with(".csv")) return FileFormat::kCsv;
  if (name.ends_with(".otf2")) return FileFormat::kOtf2;
  for (const char* ending : {".pftrace", ".perfetto-trace", ".perfetto", ".json"}) {
    if (name.ends_with(ending)) return FileFormat::kPerfetto;
  }
  return std::nullopt;
}

std::string GapSentence(model::GapCause cause, const exports::Tally::Gaps& gaps,
                        model::TimeNs last) {
  const std::string missing = model::CountText(gaps.records, "event");
  switch (cause) {
    case model::GapCause::kWrapped:
      return fmt::format(
          "the rings have wrapped over {}; the export is whole for its last {}, from {}. "
          "`run --trace` keeps everything.",
          missing, model::DurationText(std::max<int64_t>(last - gaps.end, 0)),
          model::PreciseTimeText(gaps.end));
    case model::GapCause::kOutrun:
      return "the trace lacks " + missing +
             " that the rings lost before they were read; a larger UCTRACE_BUFFER_SIZE helps";
    case model::GapCause::kSizeLimit:
      return "the trace lacks " + missing + ", as it had no more room; see `run --trace-size`";
    case model::GapCause::kDamaged:
      break;
  }
  return "the export lacks up to " + missing + " that could not be read";
}

void NoteOmissions(const model::Job& job, const exports::Tally& tally) {
  for (const auto& [cause, gaps] : tally.gaps) {
    Note(analysis::GroupName(job, gaps.processes) + ": " + GapSentence(cause, gaps, tally.last));
  }
  if (tally.unplaced > 0) {
    Note(fmt::format("{} no peer in MPI_COMM_WORLD; OTF2 shows only the calls",
                     tally.unplaced == 1
                         ? "1 send or receive has"
                         : fmt::format("{} sends and receives have", tally.unplaced)));
  }
}

std::vector<model::Gap> GapsOf(jobs::JobHistory& history, analysis::ProcessIndex index) {
  if (history.IsWhole(index)) return {};
  const auto opened = history.Open(index, store::ProcessHistory::Company::kAlone);
  return opened ? history.OutlineOf(index, *opened).gaps : std::vector<model::Gap>();
}

class Export : public Command {
 public:
  Help Describe() const override {
    return {.name = "export",
            .summary = "Write a job's events as a Perfetto, OTF2 or CSV trace",
            .details =
                "A TIME is as for `events`. Record with `run --trace` to export a whole long run.\n"
                "  perfetto  for ui.perfetto.dev; Chrome's JSON if FILE ends in .json\n"
                "  otf2      for Vampir and Scalasca; NAME.otf2 comes with NAME.def and\n"
                "            NAME/, and any other FILE is a folder for traces.otf2\n"
                "  csv       for pandas and DuckDB; one row for each event",
            .examples = {{"export --format perfetto -o job.pftrace", "The newest job"},
                         {"export --format otf2 --layer mpi -o job.otf2", "Only its MPI calls"},
                         {"export --format csv --rank 0-3 --since -2s -o - | gzip >end.csv.gz",
                          "How four ranks ended"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    options.Value("--format", "perfetto|otf2|csv", IntoFileFormat(format_),
                  "The format (default: by the ending of FILE)");
    options.Value("-o,--output", "FILE", IntoNonEmpty(name_),
                  "The file to write; - is the standard output");
    DeclareProcessFilter(options, processes_);
    DeclareLayers(options, layers_);
    options.Value("--since", "TIME", IntoTime(since_), "Only from this time on");
    options.Value("--until", "TIME", IntoTime(until_), "Only up to this time");
  }

  int Run(Output& out) override {
    if (name_.empty()) return FailUsage("name the file to write with -o FILE");
    if (!format_) format_ = FormatOfName(name_);
    if (!format_) return FailUsage("say --format perfetto, otf2 or csv");
    const bool streams = os::OutputFile::IsStream(name_);
    if (format_ == FileFormat::kPerfetto && name_ == "-" && isatty(STDOUT_FILENO) != 0) {
      return FailUsage("a Perfetto trace is binary: name a file with -o, or use a pipe");
    }
    auto selected = jobs::Load(query_, {.records = true});
    if (!selected) return Fail(selected.error());
    model::Job& job = selected->job;
    const Result<Written> written = Write(job);
    NoteCaveats(job);
    if (!written) return Fail(written.error());
    NoteOmissions(job, written->tally);
    const std::string summary = fmt::format(
        "job {} to {}: {}, {}, {}", model::Printable(job.id),
        name_ == "-" ? "the output" : model::Printable(written->file),
        model::CountText(written->tally.events, "event"),
        model::CountText(written->tally.sends, "message"), model::SizeText(written->bytes));
    streams ? Note("exported " + summary) : out.Print("Exported {}.\n", summary);
    return kAnswered;
  }

 private:
  Result<Written> Write(model::Job& job) const {
    if (const Status known = CheckLayers(job, layers_); !known) return known.error();
    const auto chosen = ChooseProcesses(job, processes_);
    if (!chosen) return chosen.error();
    jobs::JobHistory history(job);
    exports::Input input = {job, history, {*chosen, layers_}};
    input.gaps_ahead = [&](analysis::ProcessIndex index) { return GapsOf(history, index); };
    if (since_) input.scope.since = since_->In(analysis::SpanOf(job));
    if (until_) input.scope.until = until_->In(analysis::SpanOf(job));
    if (input.scope.since > input.scope.until) return Error{"--since is later than --until"};

    uint64_t total = 0;
    for (const analysis::ProcessIndex index : *chosen) total += history.Size(index);
    const bool shares_terminal = os::OutputFile::IsStream(name_) && isatty(STDOUT_FILENO) != 0;
    ProgressBar bar("Exporting", shares_terminal ? 0 : total, ProgressBar::Unit::kEvents);
    input.progress = [&bar](uint64_t events) { bar.Advance(events); };
    if (format_ != FileFormat::kOtf2) return WriteFile(input);
    auto archive = exports::WriteOtf2(input, name_);
    if (!archive) return archive.error();
    return Written{std::move(archive->tally), archive->anchor, archive->bytes};
  }

  Result<Written> WriteFile(const exports::Input& input) const {
    auto file = os::OutputFile::Open(name_);
    if (!file) return file.error();
    const auto perfetto =
        name_.ends_with(".json") ? exports::WriteChromeJson : exports::WritePerfetto;
    exports::Tally tally =
        (format_ == FileFormat::kCsv ? exports::WriteCsv : perfetto)(input, *file);
    const Result<uint64_t> bytes = file->Finish();
    if (!bytes) return bytes.error();
    return Written{std::move(tally), name_, *bytes};
  }

  jobs::Query query_;
  std::optional<FileFormat> format_;
  std::string name_;
  analysis::ProcessFilter processes_;
  analysis::LayerSet layers_;
  std::optional<TimePoint> since_;
  std::optional<TimePoint> until_;
};

}  // namespace

std::unique_ptr<Command> MakeExport() { return std::make_unique<Export>(); }

}  // namespace uctrace::cli
