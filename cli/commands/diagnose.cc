#include "analysis/diagnosis.h"
#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/diagnosis.h"
#include "jobs/site/listing.h"
#include "store/catalog/job_ids.h"

namespace uctrace::cli {
namespace {

constexpr int kJobFailed = 3;

// Of a job whose dumps are out of reach.
void NoteWhatIsRemembered(const jobs::Query& typed) {
  const Result<jobs::Query> query = jobs::Resolved(typed);
  if (!query || query->id.empty() || !query->path.empty() || query->nodes.has_nodes()) return;
  const Result<jobs::Listing> listing = jobs::ListWithRows({}, {}, /*with_dumps=*/false);
  if (!listing) return;
  for (const auto& [row, entry] : listing->jobs) {
    if (entry || !store::IsPartOf(row.id, query->id)) continue;
    Note(fmt::format("this node remembers job {} of {} as {}{}{}", row.id, row.user, row.verdict,
                     row.headline.empty() ? "" : ": ", row.headline));
    Note("its dumps have been removed, or lie in another work path, such as ~" + row.user +
         "/uctrace");
  }
}

class Diagnose : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "diagnose",
        .summary = "Say why a job failed or hangs: which rank, at which source line",
        .details =
            "The verdict is one of unreachable, mpi-error, crash, early-exit,\n"
            "collective-mismatch, deadlock, absent-rank, killed, error-exit, healthy and\n"
            "inconclusive. Other findings follow it. Without --exit-code, the exit status is 0\n"
            "whatever the verdict.",
        .examples = {{"diagnose", "What happened to the newest job"},
                     {"diagnose 4711 --format json", "Another job, for a script"},
                     {"diagnose job.tar.gz", "A bundle"},
                     {"diagnose --nodes 'gpu[001-128]'", "The newest job on these nodes"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_);
    DeclareFormat(options, format_);
    options.Flag("--exit-code", exit_code_, "Exit with 3 if the job failed or hangs");
  }

  int Run(Output& out) override {
    // Never freed: to take a large job apart block by block only keeps the user waiting.
    static const auto& selected =
        *new auto(jobs::Load(query_, {.earlier = true, .all_modules = false}));
    if (!selected) {
      NoteWhatIsRemembered(query_);
      return Fail(selected.error());
    }
    const model::Job& job = selected->job;
    NoteCaveats(job);
    const analysis::Diagnosis diagnosis = analysis::Diagnose(job);
    if (format_ == Format::kJson) {
      WriteDiagnosis(job, diagnosis, out);
    } else {
      PrintHeadingAndClocks(*selected, diagnosis.clocks, out);
      out.Write("\n");
      PrintDiagnosis(job, diagnosis, out);
    }
    return exit_code_ && diagnosis.failed ? kJobFailed : kAnswered;
  }

 private:
  jobs::Query query_;
  bool exit_code_ = false;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeDiagnose() { return std::make_unique<Diagnose>(); }

}  // namespace uctrace::cli
