#include "analysis/stack_groups.h"
#include "analysis/totals/label_totals.h"
#include "cli/print/json_writer.h"
#include "cli/views/caveat_report.h"
#include "cli/views/stack.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using model::HexText;
using model::Process;

void WriteLocation(const Process& process, const model::Frame& frame,
                   const model::SourceLocation& source, JsonWriter& json) {
  json.Member("function", TextOrNull(source.function));
  json.Member("file", TextOrNull(source.file));
  json.Member("line", source.line == 0 ? std::nullopt : std::optional(source.line));
  json.Member("pc", HexText(frame.pc));
  if (frame.module < 0) return json.Member("module", nullptr);
  const model::Module& module = process.modules[frame.module];
  json.Member("module", module.path);
  json.Member("base", HexText(module.start));
  json.Member("offset", HexText(frame.pc - module.bias));
  json.Member("build_id", TextOrNull(module.build_id));
}

// An inlined function is an entry of its own, with the number of the frame that holds it.
void WriteFrames(const Process& process, const model::Stack& stack, JsonWriter& json) {
  const model::SharedList<model::SourceLocation> unresolved = {model::SourceLocation()};
  for (size_t number = 0; number < stack.frames.size(); ++number) {
    const model::Frame& frame = stack.frames[number];
    const auto& locations = frame.locations.empty() ? unresolved : frame.locations;
    for (const model::SourceLocation& source : locations) {
      json.Object([&] {
        json.Member("number", number);
        json.Member("inlined", &source != &locations.back());
        WriteLocation(process, frame, source, json);
      });
    }
  }
}

void WriteThreads(const Process* source, JsonWriter& json) {
  if (source == nullptr) return json.Key("threads").Array([] {});
  json.Member("stack_time_ns", source->dump.time);
  json.Key("threads").Objects(source->dump.stacks, [&](const model::Stack& stack) {
    json.Member("tid", stack.tid);
    json.Member("name", stack.thread_name);
    json.Member("blocked_on", TextOrNull(stack.blocked_on));
    if (stack.work_percent) json.Member("work_percent", *stack.work_percent);
    json.Member("cut_short", TextOrNull(stack.cut_short));
    json.Key("frames").Array([&] { WriteFrames(*source, stack, json); });
  });
}

void WriteEnding(const Process& process, JsonWriter& json) {
  const model::Death death = process.dump.death.value_or(model::Death{});
  json.Member("state", analysis::StateText(process));
  json.Member("exit_code", death.exit_code);
  json.Member("signal", death.signal);
  if (!process.fault || !process.dump.death || process.dump.stacks.empty()) return;
  json.Key("fault").Object([&] {
    json.Member("signal", process.fault->signal);
    json.Member("code", process.fault->code);
    json.Member("address", HexText(process.fault->address));
    json.Member("sender_pid", process.fault->sender_pid);
    json.Member("time_ns", process.fault->time);
  });
}

void WriteGroup(const model::Job& job, const std::vector<analysis::ProcessIndex>& group,
                JsonWriter& json) {
  const Process& process = job.processes[group[0]];
  json.Key("ranks").Array([&] {
    for (const analysis::ProcessIndex index : group) {
      if (job.processes[index].rank >= 0) json.Value(job.processes[index].rank);
    }
  });
  json.Key("processes").Objects(group, [&](auto i) { WriteProcess(job.processes[i], json); });
  WriteEnding(process, json);
  if (process.dump.stacks.empty()) json.Member("no_stack", analysis::WhyNoStack(process));
  json.Key("open_regions").Objects(analysis::OpenRegionsOf(process), [&](const auto& region) {
    json.Member("label", region.label);
    json.Member("open", region.total.open);
    json.Member("open_since_ns", region.total.open_since);
  });
  json.Key("notes").Values(process.dump.notes);
  json.Key("calls").Objects(analysis::LastCalls(process), [&](const analysis::LastCall& call) {
    json.Member("tid", call.thread->tid);
    json.Member("relation", call.relation);
    json.Member("call", process.op(call.event->op).name);
    json.Member("site", TextOrNull(model::SiteText(process, call.event->site)));
    json.Member("arguments", analysis::ArgumentsOf(process, call));
  });
  WriteThreads(analysis::StackSource(job, group[0]), json);
}

}  // namespace

void WriteStacks(const model::Job& job, const StackGroups& groups,
                 const std::vector<std::string>& symbol_notes, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    WriteJobAndCaveats(job, json);
    json.Key("symbol_notes").Values(symbol_notes);
    json.Key("stacks").Objects(groups, [&](const auto& group) { WriteGroup(job, group, json); });
  });
}

}  // namespace uctrace::cli
