#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/print/table.h"
#include "cli/views/caveat_report.h"
#include "cli/views/job_summary.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

void PrintJobs(const std::vector<store::JobEntry>& jobs, Output& out) {
  if (jobs.empty()) {
    out.Write("No jobs. Record one with: uctrace-ctl run -- mpirun -np 4 ./app\n");
    return;
  }
  Table table({{"JOB"}, {"STARTED"}, {"PROGRAM"}, {"RECORDED"}, {"TRACE"}, {"END"}});
  for (const store::JobEntry& job : jobs) {
    const JobSummary summary = Summarize(job);
    table.Add({job.id, model::TimeText(job.start_time), summary.program, summary.size,
               summary.trace ? KeptText(*summary.trace) : "", summary.ending});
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

void WriteCatalog(const store::Catalog& catalog, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Key("jobs").Objects(catalog.jobs, [&](const store::JobEntry& job) {
      const JobSummary summary = Summarize(job);
      json.Member("id", job.id);
      json.Member("start_time_ns", job.start_time);
      json.Member("program", summary.program);
      json.Member("launcher", job.launcher);
      json.Member("world_size", job.world_size);
      json.Member("ranks_recorded", summary.ranks);
      json.Member("processes", summary.processes);
      json.Member("hosts", summary.hosts);
      json.Member("end", summary.ending);
      WriteTrace(summary.trace, json);
      std::vector<store::DumpEntry> dumps = job.dumps;
      json.Member("live", std::erase_if(dumps, [](const auto& dump) { return dump.live; }) > 0);
      json.Key("dumps").Objects(dumps, [&](const auto& dump) { WriteDump(dump, json); });
    });
    WriteProblems(catalog.problems, json);
  });
}

class List : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "list",
        .summary = "Show the recorded jobs, or one job's dumps",
        .examples = {{"list", "Every job in your work path, oldest first"},
                     {"list --job 4711.0", "The dumps of one job, with their directories"},
                     {"list /scratch/traces --format json", "Another work path, for a script"}}};
  }

  void Declare(Options& options) override {
    DeclareJob(options, query_, "Show this job's dumps");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    auto catalog = jobs::List(query_);
    if (!catalog) return Fail(catalog.error());
    jobs::NoteProblems(catalog->problems);
    if (catalog->jobs.empty() && !catalog->problems.empty()) return Fail({"no dump is readable"});
    const bool one_job = !query_.id.empty();
    if (one_job) {
      const auto job = store::FindJob(*catalog, query_.id);
      if (!job) return Fail(job.error());
      catalog->jobs = {**job};
    }
    if (format_ == Format::kJson) {
      WriteCatalog(*catalog, out);
    } else if (one_job) {
      PrintStoredDumps(catalog->jobs[0], out);
    } else {
      PrintJobs(catalog->jobs, out);
    }
    return kAnswered;
  }

 private:
  jobs::Query query_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeList() { return std::make_unique<List>(); }

}  // namespace uctrace::cli
