#include "cli/views/processes.h"

#include "cli/views/caveat_report.h"
#include "jobs/processes.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

std::string_view NameOf(proto::Call::State state) {
  if (state == proto::Call::INSIDE) return "in";
  return state == proto::Call::POLLING ? "polling" : "after";
}

}  // namespace

std::string_view StateOf(const jobs::LiveProcess& process) {
  const proto::Report& report = process.report;
  if (!report.has_process()) return "unreadable";
  if (report.has_death()) return process.watched ? "ending" : "orphaned";
  if (!process.watched) return "unwatched";
  return report.stalled() ? "stalled" : "running";
}

std::string ProgramOf(const proto::Process& process) {
  return std::filesystem::path(process.program()).filename();
}

std::string CallText(const proto::Process& process) {
  const proto::Call& call = process.call();
  return process.has_call() ? fmt::format("{} {}", NameOf(call.state()), call.name()) : "";
}

std::string AgeText(const proto::Report& report) {
  const proto::Process& process = report.process();
  return process.has_call() && !report.has_death() ? model::DurationText(process.call().age_ns())
                                                   : "";
}

void WriteLiveProcess(const jobs::LiveProcess& live, JsonWriter& json) {
  const proto::Process& process = live.report.process();
  json.Member("job", live.job_id);
  json.Member("rank", RankOrNull(process.has_rank() ? process.rank() : -1));
  json.Member("world_size", process.world_size());
  json.Member("node", jobs::NodeOf(live));
  json.Member("pid", live.report.pid());
  json.Member("uid", live.report.uid());
  json.Member("program", process.program());
  json.Member("state", StateOf(live));
  json.Member("segment", live.report.segment());
  json.Member("work_path", live.report.work_path());
  json.Member("daemon",
              live.watched && live.node.empty() ? std::optional(live.daemon) : std::nullopt);
  if (!live.report.error().empty()) json.Member("error", live.report.error());
  if (!process.has_call()) return json.Member("call", nullptr);
  json.Key("call").Object([&] {
    json.Member("name", process.call().name());
    json.Member("state", NameOf(process.call().state()));
    json.Member("age_ns", process.call().age_ns());
  });
}

}  // namespace uctrace::cli
