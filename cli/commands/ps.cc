#include <pwd.h>
#include <unistd.h>

#include "cli/caveat_report.h"
#include "cli/commands.h"
#include "cli/live/live_jobs.h"
#include "cli/table.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

std::string_view StateOf(const LiveProcess& process) {
  const proto::Report& report = process.report;
  if (!report.has_process()) return "unreadable";
  if (report.has_death()) return process.watched ? "ending" : "orphaned";
  if (!process.watched) return "unwatched";
  return report.stalled() ? "stalled" : "running";
}

std::string_view NameOf(proto::Call::State state) {
  if (state == proto::Call::INSIDE) return "in";
  return state == proto::Call::POLLING ? "polling" : "after";
}

std::string UserName(uint32_t uid) {
  const passwd* user = getpwuid(uid);
  return user != nullptr ? user->pw_name : std::to_string(uid);
}

void PrintProcesses(const std::vector<LiveProcess>& processes, Output& out) {
  if (processes.empty()) return out.Write("No recorded process is running on this node.\n");
  Table table({{"JOB"},
               {"RANK", Align::kRight},
               {"PID", Align::kRight},
               {"USER"},
               {"PROGRAM"},
               {"STATE"},
               {"CALL"},
               {"FOR", Align::kRight}});
  size_t orphans = 0;
  for (const LiveProcess& live : processes) {
    const proto::Report& report = live.report;
    const proto::Process& process = report.process();
    const proto::Call& call = process.call();
    if (!report.has_process()) {
      Note(fmt::format("/dev/shm/{}: {}", report.segment(), report.error()));
      continue;
    }
    orphans += report.has_death() && !live.watched;
    table.Add(
        {live.job_id, process.has_rank() ? std::to_string(process.rank()) : "",
         std::to_string(report.pid()), geteuid() == 0 ? UserName(report.uid()) : "",
         std::filesystem::path(process.program()).filename(), std::string(StateOf(live)),
         process.has_call() ? fmt::format("{} {}", NameOf(call.state()), call.name()) : "",
         process.has_call() && !report.has_death() ? model::DurationText(call.age_ns()) : ""});
  }
  table.Print(out);
  if (orphans == 0) return;
  out.Print("\n{} ended without a dump. Save the records with: uctrace-ctl dump --all\n",
            model::CountText(orphans, "process"));
}

void WriteProcesses(const std::vector<LiveProcess>& processes, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    json.Key("processes").Objects(processes, [&](const LiveProcess& live) {
      const proto::Process& process = live.report.process();
      json.Member("job", live.job_id);
      json.Member("rank", RankOrNull(process.has_rank() ? process.rank() : -1));
      json.Member("world_size", process.world_size());
      json.Member("pid", live.report.pid());
      json.Member("uid", live.report.uid());
      json.Member("program", process.program());
      json.Member("state", StateOf(live));
      json.Member("segment", live.report.segment());
      json.Member("work_path", live.report.work_path());
      json.Member("daemon", live.watched ? std::optional(live.daemon) : std::nullopt);
      if (!live.report.error().empty()) json.Member("error", live.report.error());
      if (!process.has_call()) return json.Member("call", nullptr);
      json.Key("call").Object([&] {
        json.Member("name", process.call().name());
        json.Member("state", NameOf(process.call().state()));
        json.Member("age_ns", process.call().age_ns());
      });
    });
  });
}

class Ps : public Command {
 public:
  Help Describe() const override {
    return {.name = "ps",
            .summary = "Show the recorded processes on this node, and the call that each is in",
            .details =
                "You see your own processes; root sees all. The states:\n"
                "  running    a daemon watches it\n"
                "  stalled    its job's stall was dumped, and it has not moved since\n"
                "  ending     it has ended, and its last dump is being written\n"
                "  unwatched  it runs without a daemon; `dump` can still read it\n"
                "  orphaned   it ended without a dump; `dump` saves its record",
            .examples = {{"ps", "What each rank is doing"},
                         {"ps --format json", "The same for a script"}}};
  }

  void Declare(Options& options) override { DeclareFormat(options, format_); }

  int Run(Output& out) override {
    const LiveJobs live = LiveJobs::Find();
    if (live.processes().empty() && !live.complete()) return kCouldNot;
    format_ == Format::kJson ? WriteProcesses(live.processes(), out)
                             : PrintProcesses(live.processes(), out);
    return kAnswered;
  }

 private:
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakePs() { return std::make_unique<Ps>(); }

}  // namespace uctrace::cli
