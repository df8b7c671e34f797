#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "model/facts.h"
#include "model/text.h"
#include "store/format/layout.h"
#include "store/format/texts.h"
#include "store/format/unfinished_calls.h"

namespace uctrace::store {
namespace {

using model::Event;
using model::Printable;
using model::Process;

struct Line {
  model::TimeNs time;
  std::string text;
};

// The application's call that it is or belongs to.
std::string Origin(const Process& process, const Event& event) {
  const model::OpId op = process.sites[event.site].op;
  const std::string site = model::SiteText(process, event.site);
  std::string text;
  if (op != 0 && op != event.op && event.layer != Layer::kMpi &&
      event.layer != Layer::kApplication) {
    const bool caused = event.Has(kFlagLater) || event.Has(kFlagCompletion);
    text = caused && !event.Has(kFlagOriginUnknown) ? "for " : "in ";
    text += Printable(process.op(op).name);
  }
  if (!site.empty()) text += (text.empty() ? "at " : " at ") + site;
  return text;
}

Line EventLine(const Process& process, Event event) {
  EndAtDeath(process, event);
  const bool ends_region = event.layer == Layer::kApplication && event.Has(kFlagCompletion);
  const std::string name = (ends_region ? "end of " : "") + Printable(process.op(event.op).name);
  std::string text =
      fmt::format("[{}] {:<18} {}", event.tid, name, model::ArgumentsText(process, event));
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

std::string Title(const Process& process, const RecordFile& file, size_t shown, size_t stored,
                  bool wrapped) {
  std::string text = fmt::format("-- {} (pid {} on {})", process.Fact(fact::kProgram),
                                 PidOf(process), process.Fact(fact::kHost));
  if (process.rank >= 0) text += fmt::format(", rank {} of {}", process.rank, process.world_size);
  text += ": ";
  if (shown < stored) text += fmt::format("the newest {} of ", shown);
  text += model::CountText(stored, fmt::format("{} record", file.object));
  const std::string_view state = process.Fact(fact::kLayerPrefix + file.object);
  if (file.ring == 0 && !state.empty() && state != fact::kRecorded)
    text += fmt::format("; {}", state);
  if (process.dump.trace && process.dump.trace->bytes > 0) {
    text += fmt::format("; the trace is in {}", kTraceFile);
  } else if (wrapped) {
    text += "; older ones were overwritten";
  }
  return Printable(text);
}

bool HasWrapped(const Process& process, const RecordFile& file) {
  if (file.layer != Layer::kApplication) {
    return std::ranges::any_of(process.threads, [](const model::Thread& thread) {
      return thread.records + abi::kMostUnpublished > thread.ring_capacity;
    });
  }
  std::map<uint64_t, uint64_t> oldest;
  for (const Event& event : process.events) {
    if (!file.Holds(process, event)) continue;
    uint64_t& position = oldest.try_emplace(event.address, event.position).first->second;
    position = std::min(position, event.position);
  }
  return std::ranges::any_of(oldest, [](const auto& ring) { return ring.second != 0; });
}

Line LastLine(const model::Dump& dump) {
  if (!dump.death) return {dump.time, fmt::format("-- dumped ({})", model::Name(dump.reason))};
  if (dump.death->time != 0) return {dump.death->time, "-- " + model::DeathText(*dump.death)};
  return {dump.time, "-- found dead: " + model::DeathText(*dump.death)};
}

}  // namespace

std::string RecordText(const Process& process, const RecordFile& file) {
  const auto is_held = [&](const Event& event) { return file.Holds(process, event); };
  auto left = static_cast<size_t>(std::ranges::count_if(process.events, is_held));
  const auto older = process.undecoded.find(file.layer);
  const size_t stored = left + (older == process.undecoded.end() ? 0 : older->second);
  std::vector<Line> lines;
  for (const Event& event : process.events) {
    if (!is_held(event)) continue;
    // A thread that is stuck must not be crowded out by one that is not.
    const bool open = event.Has(kFlagUnfinished);
    if (left-- <= kRecordsInText || open) lines.push_back(EventLine(process, event));
  }
  const size_t shown = lines.size();
  for (const model::Failure& failure : process.failures) {
    if (failure.layer == file.layer) lines.push_back(FailureLine(process, failure));
  }
  std::ranges::stable_sort(lines, {}, &Line::time);
  lines.push_back(LastLine(process.dump));
  lines.insert(lines.begin(), {lines.front().time,
                               Title(process, file, shown, stored, HasWrapped(process, file))});

  std::string text;
  for (const Line& line : lines) {
    text.append(model::PreciseTimeText(line.time)).append(" ").append(line.text).append("\n");
  }
  return text;
}

}  // namespace uctrace::store
