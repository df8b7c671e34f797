#include <algorithm>
#include <charconv>
#include <map>

#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "cli/views/next_command.h"
#include "jobs/processes.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

struct WrittenDump {
  std::string job_id;
  std::string node;
  model::Report report;
};

// In the order of `chosen`, and then those that have started since it was made.
std::vector<WrittenDump> InOrder(const std::vector<jobs::LiveProcess>& chosen,
                                 model::Reports reports) {
  const auto key = [](const model::Report& report) {
    return std::pair(report.segment, report.process.host);
  };
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (size_t i = 0; i < chosen.size(); ++i) places.emplace(key(chosen[i].report), i);
  const auto place = [&](const model::Report& report) {
    const auto known = places.find(key(report));
    return known != places.end() ? known->second : chosen.size();
  };
  std::ranges::stable_sort(reports, {}, place);
  std::vector<WrittenDump> written;
  for (const model::Report& report : reports) {
    const size_t i = place(report);
    written.push_back(i < chosen.size()
                          ? WrittenDump{chosen[i].job_id, jobs::NodeOf(chosen[i]), report}
                          : WrittenDump{"", report.process.host, report});
  }
  return written;
}

// `nodes` is empty unless other nodes were asked.
void PrintDumps(const std::vector<WrittenDump>& dumps, const std::vector<jobs::Host>& nodes,
                Output& out) {
  Table table({{"JOB"}, {"RANK", kRight}, {"NODE"}, {"PID", kRight}, {"DIRECTORY"}});
  const WrittenDump* newest = nullptr;
  for (const WrittenDump& dump : dumps) {
    const model::ProcessSummary& process = dump.report.process;
    if (dump.report.directory.empty()) continue;
    table.Add({dump.job_id, process.rank >= 0 ? std::to_string(process.rank) : "",
               nodes.empty() ? "" : dump.node, std::to_string(dump.report.pid),
               dump.report.directory});
    if (!dump.job_id.empty()) newest = &dump;
  }
  table.Print(out);
  if (newest == nullptr) return;
  out.Print("\nNext: {}\n",
            model::Printable(
                nodes.empty() ? NextCommand("diagnose", newest->report.work_path, newest->job_id)
                              : NextCommandOn("diagnose", jobs::FoldHosts(nodes), newest->job_id)));
}

void WriteDumps(const std::vector<WrittenDump>& dumps, const std::vector<model::Problem>& problems,
                Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Key("dumps").Objects(dumps, [&](const WrittenDump& dump) {
      const model::Report& report = dump.report;
      json.Member("job", dump.job_id);
      json.Member("rank", RankOrNull(report.process.rank));
      json.Member("node", dump.node);
      json.Member("pid", report.pid);
      json.Member("ended", report.death.has_value());
      report.error.empty() ? json.Member("directory", report.directory)
                           : json.Member("error", report.error);
    });
    WriteProblems(problems, json);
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
                     {"dump --nodes 'gpu[001-128]'", "The newest job on these nodes"},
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
    DeclareNodes(options, nodes_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    if (!job_.empty() + (pid_ != 0) + all_ > 1) {
      return FailUsage("give only one of --job, --pid and --all");
    }
    if (nodes_.has_nodes() && !work_path_.empty()) {
      return FailUsage(
          "other nodes write to their own work paths; `fetch -o DIR` brings dumps here");
    }
    const Result<jobs::FoundProcesses> found =
        jobs::FindProcesses(nodes_, work_path_.empty() ? job_ : "");
    if (!found) return Fail(found.error());
    const Result<std::vector<jobs::LiveProcess>> chosen = Choose(*found);
    const model::Reports reports =
        chosen ? DumpAll(*chosen, found->cluster.get()) : model::Reports();
    const std::vector<model::Problem> problems = found->Problems();
    jobs::NoteProblems(problems);
    if (!chosen) return Fail(chosen.error());
    if (reports.empty() && !chosen->empty() && problems.empty()) {
      Note("the processes have just ended; `uctrace-ctl list` shows their last dumps");
    }
    const size_t failed = jobs::NoteTrouble(reports);
    const std::vector<WrittenDump> dumps = InOrder(*chosen, reports);
    format_ == Format::kJson ? WriteDumps(dumps, problems, out)
                             : PrintDumps(dumps, found->Hosts(), out);
    return failed == 0 && problems.empty() && (found->live.complete() || !all_) ? kAnswered
                                                                                : kCouldNot;
  }

 private:
  model::Reports DumpAll(const std::vector<jobs::LiveProcess>& chosen,
                         jobs::Cluster* cluster) const {
    std::vector<jobs::LiveProcess> here;
    std::vector<jobs::LiveProcess> elsewhere;
    for (const jobs::LiveProcess& process : chosen)
      (process.node.empty() ? here : elsewhere).push_back(process);
    model::Reports reports = jobs::DumpProcesses(
        here, pid_ != 0, work_path_.empty() ? fs::path() : fs::absolute(work_path_));
    if (cluster == nullptr) return reports;
    std::ranges::move(cluster->Dump(elsewhere, pid_ != 0), std::back_inserter(reports));
    return reports;
  }

  Result<std::vector<jobs::LiveProcess>> Choose(const jobs::FoundProcesses& found) const {
    std::vector<jobs::LiveProcess> chosen = found.live.processes();
    if (pid_ != 0) {
      std::erase_if(chosen,
                    [&](const jobs::LiveProcess& process) { return process.report.pid != pid_; });
      if (chosen.empty())
        return Error{fmt::format("no recorded process of yours has pid {}", pid_)};
      return chosen;
    }
    if (!job_.empty()) return found.Of(job_);
    if (chosen.empty()) {
      const Error nothing{"nothing to dump: no recorded process of yours is on " + found.Where()};
      if (!all_) return nothing;
      Note(nothing.message);
    }
    if (all_) return chosen;
    std::string newest;
    for (const jobs::LiveProcess& process : chosen) {
      if (process.report.readable && !process.report.death) newest = process.job_id;
    }
    std::erase_if(chosen, [&](const jobs::LiveProcess& process) {
      return process.job_id != newest && (process.watched || !process.report.death);
    });
    return chosen;
  }

  std::string job_;
  int32_t pid_ = 0;
  bool all_ = false;
  std::string work_path_;
  jobs::NodeOptions nodes_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeDump() { return std::make_unique<Dump>(); }

}  // namespace uctrace::cli
