#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "cli/views/job_summary.h"
#include "jobs/site/listing.h"
#include "jobs/site/rows.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

// For a job whose dumps were not seen.
store::JobSummary SummaryOf(const model::JobRow& row) {
  std::string size = model::CountText(row.world_size, "rank");
  if (row.ranks < row.world_size && row.headline.empty())
    size = fmt::format("{} of {}", row.ranks, size);
  return {.program = row.program,
          .processes = static_cast<size_t>(row.ranks),
          .ranks = static_cast<size_t>(row.ranks),
          .size = row.world_size > 0 ? size : "",
          .ending = row.ending};
}

store::JobSummary SummaryOf(const jobs::ListedJob& job) {
  if (!job.entry) return SummaryOf(job.row);
  store::JobSummary summary = Summarize(*job.entry);
  summary.ending = job.row.ending;
  return summary;
}

void PrintJobs(const std::vector<jobs::ListedJob>& jobs, bool filtered, Output& out) {
  if (jobs.empty()) {
    out.Write(filtered ? "No job fits.\n"
                       : "No jobs. Record one with: uctrace-ctl run -- mpirun -np 4 ./app\n");
    return;
  }
  Table table({{"JOB"},
               {"STARTED"},
               {"USER"},
               {"PROGRAM"},
               {"RECORDED"},
               {"TRACE"},
               {"VERDICT"},
               {"CULPRIT"},
               {"END"}});
  for (const jobs::ListedJob& job : jobs) {
    const store::JobSummary summary = SummaryOf(job);
    const model::JobRow& row = job.row;
    const char* const gap = row.site.empty() || row.culprit_hosts.empty() ? "" : " ";
    table.Add({row.id, model::TimeText(row.start_time), row.user, summary.program, summary.size,
               summary.trace ? KeptText(*summary.trace) : "", row.verdict,
               row.culprit_hosts + gap + row.site, summary.ending});
  }
  table.Print(out);
}

void PrintStoredDumps(const store::JobEntry& job, Output& out) {
  PrintHeading({.entry = job}, out);
  out.Write("\n");
  Table table({{"RANK", kRight}, {"PROCESS"}, {"TIME"}, {"KIND"}, {"WHY"}, {"DIRECTORY"}});
  for (const store::DumpEntry& dump : job.dumps) {
    if (dump.live) continue;
    table.Add({dump.rank >= 0 ? std::to_string(dump.rank) : "",
               fmt::format("{}:{}", dump.host, dump.pid), model::TimeText(dump.time),
               std::string(model::Name(dump.kind)),
               dump.death ? model::DeathText(*dump.death) : std::string(model::Name(dump.reason)),
               dump.directory});
  }
  table.Print(out);
}

void WriteTrace(const std::optional<model::TraceSummary>& trace, JsonWriter& json) {
  if (!trace) return json.Member("trace", nullptr);
  json.Key("trace").Object([&] {
    json.Member("bytes", trace->bytes);
    json.Member("events", trace->records);
    json.Member("missing", trace->missing);
    json.Member("at_limit", trace->at_limit);
  });
}

void WriteDump(const store::DumpEntry& dump, JsonWriter& json) {
  const model::Death death = dump.death.value_or(model::Death{});
  json.Member("rank", RankOrNull(dump.rank));
  json.Member("host", dump.host);
  json.Member("pid", dump.pid);
  json.Member("program", dump.program);
  json.Member("kind", model::Name(dump.kind));
  json.Member("reason", model::Name(dump.reason));
  json.Member("time_ns", dump.time);
  json.Member("exit_code", death.exit_code);
  json.Member("signal", death.signal);
  json.Member("has_stacks", dump.has_stacks);
  WriteTrace(dump.trace, json);
  json.Member("directory", dump.directory.native());
}

void WriteJob(const jobs::ListedJob& job, JsonWriter& json) {
  const store::JobSummary summary = SummaryOf(job);
  const model::JobRow& row = job.row;
  json.Member("id", row.id);
  json.Member("start_time_ns", row.start_time);
  json.Member("end_time_ns", row.running ? std::nullopt : std::optional(row.end_time));
  json.Member("user", row.user);
  json.Member("program", summary.program);
  json.Member("launcher", row.launcher);
  json.Member("world_size", row.world_size);
  json.Member("ranks_recorded", summary.ranks);
  json.Member("processes", summary.processes);
  json.Member("hosts", jobs::HostsIn(row.hosts).size());
  json.Member("host_list", row.hosts);
  json.Member("end", summary.ending);
  json.Member("failed", row.failed);
  json.Member("verdict", TextOrNull(row.verdict));
  json.Key("culprit_hosts").Values(jobs::HostsIn(row.culprit_hosts));
  json.Member("site", TextOrNull(row.site));
  json.Member("summary", TextOrNull(row.headline));
  WriteTrace(summary.trace, json);
  std::vector<store::DumpEntry> dumps =
      job.entry ? job.entry->dumps : std::vector<store::DumpEntry>();
  json.Member("live", std::erase_if(dumps, [](const auto& dump) { return dump.live; }) > 0);
  json.Key("dumps").Objects(dumps, [&](const auto& dump) { WriteDump(dump, json); });
}

class List : public Command {
 public:
  Help Describe() const override {
    return {.name = "list",
            .summary = "Show the recorded jobs and their verdicts, or one job's dumps",
            .examples = {
                {"list", "Every job in your work path, oldest first"},
                {"list --failed --since 18:00 --nodes 'gpu[001-128]'", "What failed last night"},
                {"list --job 4711.0", "The dumps of one job, with their directories"},
                {"list /scratch/traces --format json", "Another work path, for a script"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_, "Show this job's dumps");
    DeclareJobFilter(options, filter_);
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    const Result<jobs::Listing> listing = jobs::ListWithRows(query_, filter_, filter_.AdmitsAll());
    if (!listing) return Fail(listing.error());
    jobs::NoteProblems(listing->problems);
    if (listing->jobs.empty() && !listing->problems.empty() && filter_.AdmitsAll())
      return Fail({"no dump is readable"});
    if (format_ == Format::kJson) {
      JsonWriter json(out);
      json.Object([&] {
        json.Key("jobs").Objects(listing->jobs,
                                 [&](const jobs::ListedJob& job) { WriteJob(job, json); });
        WriteProblems(listing->problems, json);
      });
    } else if (listing->by_id && !listing->jobs.empty()) {
      PrintStoredDumps(*listing->jobs[0].entry, out);
    } else {
      PrintJobs(listing->jobs, !filter_.AdmitsAll(), out);
    }
    return kAnswered;
  }

 private:
  jobs::Query query_;
  model::JobFilter filter_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeList() { return std::make_unique<List>(); }

}  // namespace uctrace::cli
