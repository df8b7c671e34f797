#include "cli/run/summary.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>
#include <set>
#include <thread>

#include "analysis/diagnosis.h"
#include "cli/command.h"
#include "cli/job_summary.h"
#include "cli/live/live_jobs.h"
#include "cli/live/next_command.h"
#include "cli/live/node_settings.h"
#include "cli/views/diagnosis.h"
#include "model/text.h"
#include "os/spawn.h"
#include "recorder/segment_names.h"
#include "recorder/settings.h"
#include "recorder/units.h"
#include "store/failure.h"
#include "store/layout.h"
#include "symbols/resolver.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;
using store::HasFailed;
using Reports = std::vector<proto::Report>;

constexpr std::chrono::seconds kLongestSummary{30};
constexpr size_t kMostJobsShown = 3;
// Between nodes, or across the end of summer time.
constexpr model::DurationNs kClockDifference = 4'000'000'000'000;
constexpr std::chrono::seconds kOtherNodesGrace{1};

void InChildProcess(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    try {
      work();
    } catch (const std::exception&) {
      _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
  }
  if (child < 0 || os::Reap(child, os::Clock::now() + kLongestSummary) != 0) {
    Note("no summary could be made; try: uctrace-ctl diagnose");
  }
}

// Those with neither a dump nor a place among `living`.
std::vector<int32_t> UnrecordedRanks(const store::JobEntry& job, const Reports& others) {
  std::vector<bool> seen(job.world_size);
  const auto see = [&](int32_t rank) {
    if (rank >= 0 && rank < job.world_size) seen[rank] = true;
  };
  for (const store::DumpEntry& dump : job.dumps) see(dump.rank);
  for (const proto::Report& report : others) {
    if (report.process().job_key() == job.key && report.process().has_rank()) {
      see(report.process().rank());
    }
  }
  std::vector<int32_t> ranks;
  for (int32_t rank = 0; rank < job.world_size; ++rank) {
    if (!seen[rank]) ranks.push_back(rank);
  }
  return ranks;
}

// Those that may be of this run, by the local time in their names. Ranks on other nodes write
// there.
void AddRecentTraces(const RunContext& run, std::set<fs::path>& traces) {
  const std::string earliest = model::CompactTimeText(run.start_time - kClockDifference);
  std::error_code error;
  for (fs::directory_iterator entry(run.work_path / store::kTracesFolder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (store::IsTraceDirectoryName(name) && name.substr(name.rfind('_') + 1) >= earliest) {
      traces.insert(entry->path());
    }
  }
}

// Oldest first. A work path may be large, so it is searched only if the reports are not enough.
std::vector<store::JobEntry> JobsOf(const RunContext& run, const Reports& reports, bool complete) {
  std::set<fs::path> traces;
  for (const proto::Report& report : reports) {
    if (!report.directory().empty()) traces.insert(fs::path(report.directory()).parent_path());
  }
  const auto scan = [&] {
    Result<store::Catalog> catalog = store::Scan({traces.begin(), traces.end()});
    if (!catalog) return std::vector<store::JobEntry>();
    std::erase_if(catalog->jobs, [&](const store::JobEntry& job) {
      return !job.run_id.starts_with(run.id) ||
             std::ranges::max(job.dumps, {}, &store::DumpEntry::time).time < run.start_time;
    });
    return std::move(catalog->jobs);
  };
  std::vector<store::JobEntry> jobs = scan();
  const auto lacks_ranks = [&](const auto& job) { return !UnrecordedRanks(job, reports).empty(); };
  if (complete && std::ranges::none_of(jobs, lacks_ranks)) return jobs;
  AddRecentTraces(run, traces);
  return scan();
}

fs::path WorkPathOf(const store::JobEntry& job) {
  return job.dumps.back().directory.parent_path().parent_path().parent_path();
}

Result<model::Process> ReadLiving(const proto::Report& report) {
  const std::string path = recorder::kSegmentFolder + report.segment();
  const os::ScopedFd segment(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const auto snapshot = recorder::TakeSnapshot(segment.get(), recorder::Parts::kTables);
  Result<model::Process> process = snapshot ? recorder::Decode(*snapshot) : snapshot.error();
  if (process) {
    process->dump = {
        .time = static_cast<model::TimeNs>(snapshot->taken.realtime_ns),
        .pid = report.pid(),
        .uid = report.uid(),
        .stall_timeout = recorder::SettingsOf(*process, NodeSettings().dumps).stall_timeout};
  }
  return process;
}

// Inside a launcher, the other ranks live until the one that failed has ended. Their tables are
// read here without a dump, for which the launcher's clean-up would have to wait.
void AddLiving(const store::JobEntry& entry, const Reports& living, model::Job& job) {
  symbols::Resolver resolver;
  std::map<std::tuple<int32_t, model::TimeNs, int32_t>, model::Process> by_rank;
  for (const proto::Report& report : living) {
    if (report.process().job_key() != entry.key) continue;
    Result<model::Process> process = ReadLiving(report);
    if (!process) continue;
    resolver.Resolve(*process);
    by_rank[{process->rank, process->start_time, report.pid()}] = std::move(*process);
  }
  if (by_rank.empty()) return;
  for (model::Process& dumped : job.processes) {
    const std::tuple key(dumped.rank, dumped.start_time, dumped.dump.pid);
    if (dumped.dump.death || !by_rank.contains(key)) by_rank[key] = std::move(dumped);
  }
  job.processes.clear();
  for (auto& [key, process] : by_rank) job.processes.push_back(std::move(process));
  job.earlier.assign(job.processes.size(), std::nullopt);
}

void PrintVerdict(const model::Job& job, const analysis::Diagnosis& diagnosis) {
  Output err(STDERR_FILENO);
  PrintVerdictBriefly(job, diagnosis, err);
}

void ExplainFailure(const store::JobEntry& entry, const Reports& living) {
  Result<model::Job> job = store::LoadJob(entry, {.earlier = true});
  if (!job) return Note(job.error().message);
  AddLiving(entry, living, *job);
  const analysis::Diagnosis diagnosis = analysis::Diagnose(*job);
  if (diagnosis.verdict.kind != analysis::FindingKind::kHealthy) PrintVerdict(*job, diagnosis);
}

void ExplainStall(const store::JobEntry& entry) {
  const Result<model::Job> job = store::LoadJob(entry, {.earlier = true});
  if (!job) return Note(job.error().message);
  analysis::Diagnosis diagnosis = analysis::Diagnose(*job);
  // The daemon judges each rank by itself, and the analysis all of them together.
  const bool moves = diagnosis.verdict.kind == analysis::FindingKind::kHealthy;
  Note(fmt::format("job {} {}; it was dumped, and is left running", entry.id,
                   moves ? "has had a long wait" : "has stalled so far"));
  if (!moves) PrintVerdict(*job, diagnosis);
}

// Each layer that is not recorded and each bad setting, once.
void NoteWarnings(const RunContext& run, Reports reports) {
  for (proto::Report& report : reports) {
    for (const std::string& warning : report.process().warnings()) {
      if (std::ranges::count(run.warned, warning) == 0) report.add_warnings(warning);
    }
  }
  NoteTrouble(reports);
}

void NoteUnrecorded(const RunContext& run, const store::JobEntry& job, const Reports& reports) {
  const std::vector<int32_t> ranks = UnrecordedRanks(job, reports);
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
  const std::string_view variable = recorder::OwnVariable("UCTRACE_DISABLE");
  const auto& of_node = NodeSettings().agent_variables;
  if (recorder::ParseSwitch(variable).value_or(false)) {
    Note("nothing was recorded: UCTRACE_DISABLE is set");
  } else if (variable.empty() && of_node.contains("UCTRACE_DISABLE") &&
             of_node.at("UCTRACE_DISABLE") == "1") {
    Note("nothing was recorded: the node's settings disable it (UCTRACE_DISABLE=0 comes first)");
  } else {
    Note(
        "nothing was recorded: no process on this node started MPI or UCX or made an annotation, "
        "or they are linked statically, or /dev/shm is full (UCTRACE_LOG=1 makes the agent "
        "explain)");
  }
}

bool IsUnwantedExit(const proto::Report& report) {
  return report.omitted() && report.error().empty();
}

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
  const uint64_t share = NodeSettings().aging.user.max_bytes;
  if (share == 0 || trace.bytes / std::max<size_t>(hosts, 1) <= share) return;
  Note("it is larger than aging.user.max_bytes (" + model::SizeText(share) +
       "): to keep it, move it out of the work path");
}

void NoteJob(const RunContext& run, const store::JobEntry& job, const Reports& all,
             const Reports& living) {
  store::JobEntry whole = job;
  for (const proto::Report& report : living) {
    if (report.process().job_key() == job.key) whole.dumps.push_back(EntryOf(report));
  }
  const JobSummary summary = Summarize(whole);
  Note(fmt::format("recorded job {}: {}, {}, {}", job.id, summary.program, summary.size,
                   summary.ending));
  if (summary.trace) NoteTrace(*summary.trace, summary.hosts);
  NoteUnrecorded(run, job, all);
  if (HasFailed(job)) ExplainFailure(job, living);
  Note("next: " + NextCommand(HasFailed(job) ? "diagnose" : "stats", WorkPathOf(job), job.id));
}

}  // namespace

void NoteSummary(const RunContext& run, const proto::EndRunReply& reply, bool complete) {
  InChildProcess([&] {
    const Reports living(reply.living().begin(), reply.living().end());
    Reports all(reply.ended().begin(), reply.ended().end());
    all.insert(all.end(), living.begin(), living.end());
    NoteWarnings(run, all);
    if (!living.empty() && !run.inside_launcher) {
      Note(fmt::format("{} still running, and will be dumped at the end; see: uctrace-ctl ps",
                       model::CountText(living.size(), "recorded process") +
                           (living.size() == 1 ? " is" : " are")));
    }
    std::vector<store::JobEntry> jobs = JobsOf(run, all, complete);
    if (run.inside_launcher && jobs.size() == 1 && !HasFailed(jobs[0]) &&
        !UnrecordedRanks(jobs[0], all).empty()) {
      std::this_thread::sleep_for(kOtherNodesGrace);  // They are writing their dumps right now.
      jobs = JobsOf(run, all, complete);
    }
    if (jobs.empty() && all.empty()) NoteNothingRecorded();
    if (jobs.empty() && std::ranges::any_of(all, IsUnwantedExit)) {
      Note("the job ended well, and `exit` dumps are off: nothing was written");
    }
    if (jobs.empty()) return;
    if (jobs.size() > 1) {
      Note(fmt::format("recorded {} jobs, of which {} failed; `uctrace-ctl list` shows them all",
                       jobs.size(), std::ranges::count_if(jobs, HasFailed)));
    }
    for (const store::JobEntry& job : WorthShowing(jobs)) NoteJob(run, job, all, living);
  });
}

void NoteStall(const RunContext& run, const proto::Stall& stall) {
  InChildProcess([&] {
    const Reports reports(stall.reports().begin(), stall.reports().end());
    NoteTrouble(reports);
    for (const store::JobEntry& job : JobsOf(run, reports, /*complete=*/true)) {
      if (job.key != reports.front().process().job_key()) continue;
      ExplainStall(job);
      Note("next: " + NextCommand("diagnose", WorkPathOf(job), job.id));
    }
  });
}

}  // namespace uctrace::cli
