#include "cli/run/summary.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <thread>

#include "analysis/diagnosis.h"
#include "cli/command.h"
#include "cli/views/diagnosis.h"
#include "cli/views/job_summary.h"
#include "cli/views/next_command.h"
#include "config/variables.h"
#include "jobs/local/live_jobs.h"
#include "jobs/local/run_jobs.h"
#include "jobs/node_settings.h"
#include "model/requests.h"
#include "model/text.h"
#include "os/helper.h"
#include "os/message.h"
#include "recorder/units.h"
#include "store/catalog/failure.h"
#include "store/write/empty_run.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;
using jobs::Reports;
using store::HasFailed;

constexpr size_t kLongestTask = 256 << 20;
constexpr size_t kMostJobsShown = 3;
constexpr std::chrono::seconds kOtherNodesGrace{1};

fs::path WorkPathOf(const store::JobEntry& job) {
  return job.dumps.back().directory.parent_path().parent_path().parent_path();
}

void PrintVerdict(const model::Job& job, const analysis::Diagnosis& diagnosis) {
  Output err(STDERR_FILENO);
  PrintVerdictBriefly(job, diagnosis, err);
}

// Whether the daemon has put this verdict into the job's output.
bool WasTold(const store::JobEntry& entry, const Reports& reports,
             const analysis::Diagnosis& diagnosis) {
  return std::ranges::any_of(reports, [&](const model::Report& report) {
    return report.told && report.process.job_key == entry.key &&
           report.verdict == Name(diagnosis.verdict.kind);
  });
}

void ExplainFailure(const store::JobEntry& entry, const Reports& all, const Reports& living) {
  const Result<model::Job> job = jobs::LoadWithLiving(entry, living);
  if (!job) return Note(job.error().message);
  const analysis::Diagnosis diagnosis = analysis::Diagnose(*job);
  if (diagnosis.verdict.kind != analysis::FindingKind::kHealthy && !WasTold(entry, all, diagnosis))
    PrintVerdict(*job, diagnosis);
}

void ExplainStall(const store::JobEntry& entry, const Reports& reports) {
  const Result<model::Job> job = jobs::LoadWithLiving(entry, {});
  if (!job) return Note(job.error().message);
  analysis::Diagnosis diagnosis = analysis::Diagnose(*job);
  // The daemon judges each rank by itself, and the analysis all of them together.
  const bool moves = diagnosis.verdict.kind == analysis::FindingKind::kHealthy;
  Note(fmt::format("job {} {}; it was dumped, and is left running", entry.id,
                   moves ? "has had a long wait" : "has stalled so far"));
  if (!moves && !WasTold(entry, reports, diagnosis)) PrintVerdict(*job, diagnosis);
}

// Each layer that is not recorded and each bad setting, once.
void NoteWarnings(const RunTask& run, Reports reports) {
  for (model::Report& report : reports) {
    for (const std::string& warning : report.process.warnings) {
      if (std::ranges::count(run.warned, warning) == 0) report.warnings.push_back(warning);
    }
  }
  jobs::NoteTrouble(reports);
}

void NoteUnrecorded(const RunTask& run, const store::JobEntry& job, const Reports& reports) {
  const std::vector<int32_t> ranks = jobs::UnrecordedRanks(job, reports);
  if (ranks.empty()) return;
  Note(fmt::format(
      "{} of {} {} not recorded here: {}", model::RanksText(ranks), job.world_size,
      ranks.size() == 1 ? "was" : "were",
      run.inside_launcher
          ? "ranks on other nodes may still be writing their dumps, and others did not load the "
            "agent"
          : "ranks on other nodes need `uctrace-ctl run` inside the launcher, and others did not "
            "load the agent"));
}

void NoteNothingRecorded() {
  const std::string_view variable = config::OwnVariable("UCTRACE_DISABLE");
  const auto& of_node = jobs::NodeSettings().agent_variables;
  if (recorder::ParseSwitch(variable).value_or(false)) {
    Note("nothing was recorded: UCTRACE_DISABLE is set");
  } else if (variable.empty() && of_node.contains("UCTRACE_DISABLE") &&
             of_node.at("UCTRACE_DISABLE") == "1") {
    Note("nothing was recorded: the node's settings disable it (UCTRACE_DISABLE=0 comes first)");
  } else {
    Note(
        "nothing was recorded: no process on this node started MPI or UCX or made an annotation, "
        "or they lost LD_PRELOAD, or are linked statically, or /dev/shm is full, or their "
        "container lacks the agent (UCTRACE_LOG=1 makes the agent explain)");
  }
}

bool IsUnwantedExit(const model::Report& report) { return report.omitted && report.error.empty(); }

// The first few that failed, or else the last.
std::vector<store::JobEntry> WorthShowing(std::vector<store::JobEntry> jobs) {
  if (std::ranges::none_of(jobs, HasFailed)) return {std::move(jobs.back())};
  std::erase_if(jobs, std::not_fn(HasFailed));
  jobs.resize(std::min(jobs.size(), kMostJobsShown));
  return jobs;
}

void NoteTrace(const model::TraceSummary& trace, size_t hosts) {
  std::string text =
      "the trace has " + (trace.missing == 0 ? "all " + KeptText(trace) : KeptText(trace));
  if (trace.missing > 0 && trace.at_limit) {
    text += ": it had no more room after " + model::SizeText(trace.bytes) + " (see --trace-size)";
  } else if (trace.missing > 0 && trace.bytes > 0) {
    text += ": the rings wrapped before they were read (see UCTRACE_BUFFER_SIZE)";
  }
  Note(text);
  const uint64_t share = jobs::NodeSettings().aging.user.max_bytes;
  if (share == 0 || trace.bytes / std::max<size_t>(hosts, 1) <= share) return;
  Note("it is larger than aging.user.max_bytes (" + model::SizeText(share) +
       "): to keep it, move it out of the work path");
}

void NoteJob(const RunTask& run, const store::JobEntry& job, const Reports& all,
             const Reports& living) {
  store::JobEntry whole = job;
  for (const model::Report& report : living) {
    if (report.process.job_key == job.key) whole.dumps.push_back(store::EntryOf(report));
  }
  const store::JobSummary summary = Summarize(whole);
  Note(fmt::format("recorded job {}: {}, {}, {}", job.id, summary.program, summary.size,
                   summary.ending));
  if (summary.trace) NoteTrace(*summary.trace, summary.hosts.size());
  NoteUnrecorded(run, job, all);
  if (HasFailed(job)) ExplainFailure(job, all, living);
  Note("next: " + NextCommand(HasFailed(job) ? "diagnose" : "stats", WorkPathOf(job), job.id));
}

std::vector<store::JobEntry> JobsOf(const RunTask& run, const Reports& reports) {
  return jobs::JobsOf({run.id, run.work_path, run.start_time}, reports, run.complete);
}

void NoteSummary(const RunTask& run) {
  const Reports& living = run.living;
  Reports all = run.dumped;
  all.insert(all.end(), living.begin(), living.end());
  NoteWarnings(run, all);
  if (!living.empty() && !run.inside_launcher) {
    Note(fmt::format("{} still running, and will be dumped at the end; see: uctrace-ctl ps",
                     model::CountText(living.size(), "recorded process") +
                         (living.size() == 1 ? " is" : " are")));
  }
  std::vector<store::JobEntry> jobs = JobsOf(run, all);
  if (run.inside_launcher && jobs.size() == 1 && !HasFailed(jobs[0]) &&
      !jobs::UnrecordedRanks(jobs[0], all).empty()) {
    std::this_thread::sleep_for(kOtherNodesGrace);  // They are writing their dumps right now.
    jobs = JobsOf(run, all);
  }
  if (jobs.empty() && all.empty()) NoteNothingRecorded();
  if (jobs.empty()) store::NoteEmptyRun(run.work_path, run.start_time);
  if (jobs.empty() && std::ranges::any_of(all, IsUnwantedExit)) {
    Note("the job ended well, and `exit` dumps are off: nothing was written");
  }
  if (jobs.empty()) return;
  if (run.wait_status != 0 && living.empty() && std::ranges::none_of(jobs, HasFailed)) {
    Note(
        "the command failed, though its recorded processes did not: look at what it runs around "
        "them");
  }
  if (jobs.size() > 1) {
    Note(fmt::format("recorded {} jobs, of which {} failed; `uctrace-ctl list` shows them all",
                     jobs.size(), std::ranges::count_if(jobs, HasFailed)));
  }
  for (const store::JobEntry& job : WorthShowing(jobs)) NoteJob(run, job, all, living);
}

void NoteStall(const RunTask& run) {
  const Reports& reports = run.dumped;
  jobs::NoteTrouble(reports);
  for (const store::JobEntry& job : JobsOf(run, reports)) {
    if (job.key != reports.front().process.job_key) continue;
    ExplainStall(job, reports);
    Note("next: " + NextCommand("diagnose", WorkPathOf(job), job.id));
  }
}

}  // namespace

UCTRACE_FIELDS(RunTask, kind, id, work_path, start_time, inside_launcher, warned, complete,
               wait_status, dumped, living)

// One that only checks must not keep the job's output open if it gets stuck.
Result<std::string> AskHelper(const RunTask& task, std::chrono::seconds timeout) {
  constexpr size_t kLongestAnswer = 16 << 10;
  Result<os::Helper> helper = os::Helper::Start(
      {.role = kSummaryRole, .speaks_for_parent = task.kind != RunTask::Kind::kCheckWorkPath});
  if (!helper) return helper.error();
  return helper->Ask(os::Pack(task), kLongestAnswer, os::Deadline::In(timeout));
}

int RunSummaryHelper() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);
  const Result<std::string> message = os::ParentChannel().Receive(kLongestTask);
  const std::optional<RunTask> run = message ? os::Unpack<RunTask>(*message) : std::nullopt;
  if (!run) return 1;
  Status writable = Ok{};
  if (run->kind == RunTask::Kind::kEnd) NoteSummary(*run);
  if (run->kind == RunTask::Kind::kStall) NoteStall(*run);
  if (run->kind == RunTask::Kind::kCheckWorkPath) writable = store::CheckWritable(run->work_path);
  return os::TellParent(writable ? "" : writable.error().message) ? 0 : 1;
}

}  // namespace uctrace::cli
