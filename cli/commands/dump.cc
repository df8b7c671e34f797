#include <algorithm>
#include <charconv>

#include "cli/caveat_report.h"
#include "cli/commands.h"
#include "cli/live/live_jobs.h"
#include "cli/live/next_command.h"
#include "cli/table.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

struct Written {
  std::string job_id;
  proto::Report report;
};

// In the order of `chosen`, and then those that have started since it was made.
std::vector<Written> InOrder(const std::vector<LiveProcess>& chosen,
                             std::vector<proto::Report> reports) {
  const auto place = [&](const proto::Report& report) {
    return std::ranges::find(chosen, report.segment(),
                             [](const LiveProcess& process) { return process.report.segment(); });
  };
  std::ranges::stable_sort(reports, {}, place);
  std::vector<Written> written;
  for (const proto::Report& report : reports) {
    const auto known = place(report);
    written.push_back({known != chosen.end() ? known->job_id : "", report});
  }
  return written;
}

void PrintDumps(const std::vector<Written>& dumps, Output& out) {
  Table table({{"JOB"}, {"RANK", Align::kRight}, {"PID", Align::kRight}, {"DIRECTORY"}});
  const Written* newest = nullptr;
  for (const Written& dump : dumps) {
    const proto::Process& process = dump.report.process();
    if (dump.report.directory().empty()) continue;
    table.Add({dump.job_id, process.has_rank() ? std::to_string(process.rank()) : "",
               std::to_string(dump.report.pid()), dump.report.directory()});
    if (!dump.job_id.empty()) newest = &dump;
  }
  table.Print(out);
  if (newest == nullptr) return;
  out.Print("\nNext: {}\n",
            model::Printable(NextCommand("diagnose", newest->report.work_path(), newest->job_id)));
}

void WriteDumps(const std::vector<Written>& dumps, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Key("dumps").Objects(dumps, [&](const Written& dump) {
      const proto::Report& report = dump.report;
      json.Member("job", dump.job_id);
      json.Member("rank", RankOrNull(report.process().has_rank() ? report.process().rank() : -1));
      json.Member("pid", report.pid());
      json.Member("ended", report.has_death());
      report.error().empty() ? json.Member("directory", report.directory())
                             : json.Member("error", report.error());
    });
  });
}

class Dump : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "dump",
        .summary = "Write a running job's record and stacks to disk, or save orphaned records",
        .details =
            "A living process gets a `schedule` directory and goes on running. It takes no\n"
            "part, so it may be hung or stopped. A process that ended while no daemon ran\n"
            "gets its last directory, and its segment is removed from /dev/shm.\n"
            "Without a selection: the newest job on this node, and all orphaned records.",
        .examples = {{"dump", "The job that is running here"},
                     {"dump --pid 4711", "One of its processes"},
                     {"dump --all --work-path /scratch/traces", "Everything, to another place"}}};
  }

  void Declare(Options& options) override {
    const auto parse_pid = [this](const std::string& value) -> Status {
      const char* const end = value.data() + value.size();
      if (std::from_chars(value.data(), end, pid_).ptr == end && pid_ > 0) return Ok{};
      return Error{"'" + value + "' is not a process id"};
    };
    options.Value("--job", "ID", IntoNonEmpty(job_), "The processes of this job");
    options.Value("--pid", "PID", parse_pid, "This process");
    options.Flag("--all", all_, "All of your processes; for root, everyone's");
    options.Value("--work-path", "DIR", IntoNonEmpty(work_path_),
                  "Where to write (default: each process's own work path)");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    if (!job_.empty() + (pid_ != 0) + all_ > 1) {
      return FailUsage("give only one of --job, --pid and --all");
    }
    const LiveJobs live = LiveJobs::Find();
    const Result<std::vector<LiveProcess>> chosen = Choose(live);
    if (!chosen) return Fail(chosen.error());
    const std::vector<proto::Report> reports = DumpProcesses(
        *chosen, pid_ != 0, work_path_.empty() ? fs::path() : fs::absolute(work_path_));
    if (reports.empty() && !chosen->empty()) {
      Note("the processes have just ended; `uctrace-ctl list` shows their last dumps");
    }
    const size_t failed = NoteTrouble(reports);
    const std::vector<Written> dumps = InOrder(*chosen, reports);
    format_ == Format::kJson ? WriteDumps(dumps, out) : PrintDumps(dumps, out);
    return failed == 0 && (live.complete() || !all_) ? kAnswered : kCouldNot;
  }

 private:
  Result<std::vector<LiveProcess>> Choose(const LiveJobs& live) const {
    std::vector<LiveProcess> chosen = live.processes();
    if (pid_ != 0) {
      std::erase_if(chosen,
                    [&](const LiveProcess& process) { return process.report.pid() != pid_; });
      if (chosen.empty())
        return Error{fmt::format("no recorded process of yours has pid {}", pid_)};
      return chosen;
    }
    if (!job_.empty()) {
      if (live.catalog().jobs.empty()) return Error{"no job '" + job_ + "' runs on this node"};
      const Result<const store::JobEntry*> job = store::FindJob(live.catalog(), job_);
      if (!job) return job.error();
      return live.ProcessesOf(**job);
    }
    if (chosen.empty()) {
      constexpr char kNothing[] = "nothing to dump: no recorded process of yours is on this node";
      if (!all_) return Error{kNothing};
      Note(kNothing);
    }
    if (all_) return chosen;
    std::string newest;
    for (const LiveProcess& process : chosen) {
      if (process.report.has_process() && !process.report.has_death()) newest = process.job_id;
    }
    std::erase_if(chosen, [&](const LiveProcess& process) {
      return process.job_id != newest && (process.watched || !process.report.has_death());
    });
    return chosen;
  }

  std::string job_;
  int32_t pid_ = 0;
  bool all_ = false;
  std::string work_path_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeDump() { return std::make_unique<Dump>(); }

}  // namespace uctrace::cli
