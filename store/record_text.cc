#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "model/facts.h"
#include "model/text.h"
#include "store/layout.h"
#include "store/texts.h"
#include "store/unfinished_calls.h"

namespace uctrace::store {
namespace {

using model::Event;
using model::Printable;
using model::Process;

// The .bin file has all of them. Text is many times larger, and slow to write.
constexpr size_t kNewestRecords = 1000;

struct Line {
  model::TimeNs time;
  std::string text;
};

// The application's call that it is or belongs to.
std::string Origin(const Process& process, const Event& event) {
  const model::OpId op = process.sites[event.site].op;
  const std::string site = model::SiteText(process, event.site);
  std::string text;
  if (op != 0 && op != event.op && event.layer != Layer::kMpi) {
    const bool caused = event.Has(kFlagLater) || event.Has(kFlagCompletion);
    text = caused && !event.Has(kFlagOriginUnknown) ? "for " : "in ";
    text += Printable(process.op(op).name);
  }
  if (!site.empty()) text += (text.empty() ? "at " : " at ") + site;
  return text;
}

Line EventLine(const Process& process, Event event) {
  EndAtDeath(process, event);
  std::string text = fmt::format("[{}] {:<18} {}", event.tid, Printable(process.op(event.op).name),
                                 model::ArgumentsText(process, event));
  const std::string origin = Origin(process, event);
  if (!origin.empty()) text += (text.ends_with(' ') ? "(" : " (") + origin + ")";
  text.erase(text.find_last_not_of(' ') + 1);
  return {event.time, std::move(text)};
}

Line FailureLine(const Process& process, const model::Failure& failure) {
  std::string text = fmt::format("[{}] error", failure.tid);
  if (!failure.name.empty()) text += " " + failure.name;
  if (failure.call) text += " in " + process.op(failure.call->op).name;
  if (!failure.arguments.empty()) text += "(" + failure.arguments + ")";
  if (!failure.text.empty()) text += ": " + failure.text;
  return {failure.time, Printable(text)};
}

std::string Title(const Process& process, Layer layer, size_t shown, size_t stored) {
  std::string text = fmt::format("-- {} (pid {} on {})", process.Fact(fact::kProgram),
                                 PidOf(process), process.Fact(fact::kHost));
  if (process.rank >= 0) text += fmt::format(", rank {} of {}", process.rank, process.world_size);
  text += ": ";
  if (shown < stored) text += fmt::format("the newest {} of ", shown);
  text += model::CountText(stored, fmt::format("{} record", model::Name(layer)));
  const std::string_view state = process.Fact(fmt::format("layer.{}", model::Name(layer)));
  if (!state.empty() && state != fact::kRecorded) text += fmt::format("; {}", state);
  if (process.losses.overwritten > 0) text += "; older ones were overwritten";
  return Printable(text);
}

Line LastLine(const model::Dump& dump) {
  if (!dump.death) return {dump.time, fmt::format("-- dumped ({})", model::Name(dump.reason))};
  if (dump.death->time != 0) return {dump.death->time, "-- " + model::DeathText(*dump.death)};
  return {dump.time, "-- found dead: " + model::DeathText(*dump.death)};
}

}  // namespace

std::string RecordText(const Process& process, Layer layer) {
  const auto stored = static_cast<size_t>(std::ranges::count(process.events, layer, &Event::layer));
  std::vector<Line> lines;
  size_t left = stored;
  for (const Event& event : process.events) {
    if (event.layer != layer) continue;
    // A thread that is stuck must not be crowded out by one that is not.
    const bool open = event.Has(kFlagUnfinished);
    if (left-- <= kNewestRecords || open) lines.push_back(EventLine(process, event));
  }
  const size_t shown = lines.size();
  for (const model::Failure& failure : process.failures) {
    if (failure.layer == layer) lines.push_back(FailureLine(process, failure));
  }
  std::ranges::stable_sort(lines, {}, &Line::time);
  lines.push_back(LastLine(process.dump));
  lines.insert(lines.begin(), {lines.front().time, Title(process, layer, shown, stored)});

  std::string text;
  for (const Line& line : lines) {
    text.append(model::PreciseTimeText(line.time)).append(" ").append(line.text).append("\n");
  }
  return text;
}

}  // namespace uctrace::store
