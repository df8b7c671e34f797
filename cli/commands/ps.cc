#include <pwd.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "cli/views/processes.h"
#include "jobs/processes.h"
#include "model/text.h"
#include "recorder/segment_names.h"

namespace uctrace::cli {
namespace {

std::string UserName(uint32_t uid) {
  const passwd* user = getpwuid(uid);
  return user != nullptr ? user->pw_name : std::to_string(uid);
}

void PrintProcesses(const std::vector<jobs::LiveProcess>& processes,
                    const jobs::FoundProcesses& found, Output& out) {
  if (processes.empty()) {
    return out.Print("No recorded process is running on {}.\n", found.Where());
  }
  Table table({{"JOB"},
               {"RANK", kRight},
               {"NODE"},
               {"PID", kRight},
               {"USER"},
               {"PROGRAM"},
               {"STATE"},
               {"CALL"},
               {"FOR", kRight}});
  size_t orphans = 0;
  for (const jobs::LiveProcess& live : processes) {
    const model::Report& report = live.report;
    const model::ProcessSummary& process = report.process;
    if (!report.readable) {
      Note(fmt::format("{}{}: {}", recorder::kSegmentFolder, report.segment, report.error));
      continue;
    }
    orphans += report.death && !live.watched;
    table.Add({live.job_id, process.rank >= 0 ? std::to_string(process.rank) : "",
               found.cluster ? jobs::NodeOf(live) : "", std::to_string(report.pid),
               geteuid() == 0 ? UserName(report.uid) : "", ProgramOf(process),
               std::string(StateOf(live)), CallText(process), AgeText(report)});
  }
  table.Print(out);
  if (orphans == 0) return;
  out.Print("\n{} ended without a dump. Save the records with: uctrace-ctl dump --all\n",
            model::CountText(orphans, "process"));
}

void WriteProcesses(const std::vector<jobs::LiveProcess>& processes,
                    const std::vector<model::Problem>& problems, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Key("processes").Objects(processes, [&](const jobs::LiveProcess& live) {
      WriteLiveProcess(live, json);
    });
    WriteProblems(problems, json);
  });
}

class Ps : public Command {
 public:
  Help Describe() const override {
    return {.name = "ps",
            .summary = "Show the recorded processes, and the call that each is in",
            .details =
                "It asks this node, unless --nodes or a Slurm job names others. You see your own\n"
                "processes; root sees all. The states:\n"
                "  running    a daemon watches it\n"
                "  stalled    its job's stall was dumped, and it has not moved since\n"
                "  ending     it has ended, and its last dump is being written\n"
                "  unwatched  it runs without a daemon; `dump` can still read it\n"
                "  orphaned   it ended without a dump; `dump` saves its record",
            .examples = {{"ps", "What each rank is doing"},
                         {"ps --format json", "The same for a script"},
                         {"ps --nodes 'gpu[001-128]'", "What runs on these nodes"}}};
  }

  void Declare(Options& options) override {
    options.Value("--job", "ID", IntoNonEmpty(job_), "Only this job's");
    DeclareNodes(options, nodes_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    const Result<jobs::FoundProcesses> found = jobs::FindProcesses(nodes_, job_);
    if (!found) return Fail(found.error());
    const std::vector<model::Problem> problems = found->Problems();
    jobs::NoteProblems(problems);
    const jobs::LiveJobs& live = found->live;
    if (live.processes().empty() && !live.complete()) return kCouldNot;
    const Result<std::vector<jobs::LiveProcess>> shown =
        job_.empty() ? live.processes() : found->Of(job_);
    if (!shown) return Fail(shown.error());
    format_ == Format::kJson ? WriteProcesses(*shown, problems, out)
                             : PrintProcesses(*shown, *found, out);
    return kAnswered;
  }

 private:
  std::string job_;
  jobs::NodeOptions nodes_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakePs() { return std::make_unique<Ps>(); }

}  // namespace uctrace::cli
