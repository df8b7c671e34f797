#include "cli/views/processes.h"

#include "cli/views/caveat_report.h"
#include "jobs/processes.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

std::string_view NameOf(model::CallSummary::State state) {
  if (state == model::CallSummary::State::kInside) return "in";
  return state == model::CallSummary::State::kPolling ? "polling" : "after";
}

}  // namespace

std::string_view StateOf(const jobs::LiveProcess& process) {
  const model::Report& report = process.report;
  if (!report.readable) return "unreadable";
  if (report.death) return process.watched ? "ending" : "orphaned";
  if (!process.watched) return "unwatched";
  return report.stalled ? "stalled" : "running";
}

std::string ProgramOf(const model::ProcessSummary& process) {
  return std::filesystem::path(process.program).filename();
}

std::string CallText(const model::ProcessSummary& process) {
  return process.call ? fmt::format("{} {}", NameOf(process.call->state), process.call->name) : "";
}

std::string AgeText(const model::Report& report) {
  const model::ProcessSummary& process = report.process;
  return process.call && !report.death ? model::DurationText(process.call->age) : "";
}

void WriteLiveProcess(const jobs::LiveProcess& live, JsonWriter& json) {
  const model::ProcessSummary& process = live.report.process;
  json.Member("job", live.job_id);
  json.Member("rank", RankOrNull(process.rank));
  json.Member("world_size", process.world_size);
  json.Member("node", jobs::NodeOf(live));
  json.Member("pid", live.report.pid);
  json.Member("uid", live.report.uid);
  json.Member("program", process.program);
  json.Member("state", StateOf(live));
  json.Member("segment", live.report.segment);
  json.Member("work_path", live.report.work_path);
  json.Member("daemon",
              live.watched && live.node.empty() ? std::optional(live.daemon) : std::nullopt);
  if (!live.report.error.empty()) json.Member("error", live.report.error);
  if (!process.call) return json.Member("call", nullptr);
  json.Key("call").Object([&] {
    json.Member("name", process.call->name);
    json.Member("state", NameOf(process.call->state));
    json.Member("age_ns", process.call->age);
  });
}

}  // namespace uctrace::cli
