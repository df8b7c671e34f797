#include "analysis/callers.h"
#include "analysis/names.h"
#include "cli/print/table.h"
#include "cli/views/events.h"
#include "cli/views/gap_report.h"
#include "model/gpu_text.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::LinkedEvent;
using analysis::Origin;

constexpr size_t kBatchRows = 16384;
constexpr size_t kDetailsColumn = 8;
constexpr size_t kDateLength = sizeof("2026-12-25");

bool IsInbound(const LinkedEvent& linked) {
  const OpKind kind = linked.op->kind;
  const bool second_half = linked.event->Has(kFlagPart) || linked.event->Has(kFlagCompletion);
  return kind == OpKind::kReceive || kind == OpKind::kProbe || kind == OpKind::kGet ||
         (kind == OpKind::kSendReceive && second_half);
}

// The arrow points the way that the data moves.
std::string Route(const LinkedEvent& linked) {
  std::string route = analysis::HostAndPid(*linked.process);
  if (!linked.has_peer) return route;
  route += IsInbound(linked) ? " <- " : " -> ";
  return route + (linked.peer != nullptr ? analysis::HostAndPid(*linked.peer) : "?");
}

std::string Operation(const LinkedEvent& linked) {
  const Layer layer = linked.event->layer;
  const char* indent = layer == Layer::kUct ? "  " : (layer == Layer::kUcp ? " " : "");
  const char* prefix = linked.event->Has(kFlagPart) ? "part of " : "";
  if (linked.event->Has(kFlagCompletion)) prefix = "end of ";
  const std::string of_layer = model::IsOtherLayer(layer) ? linked.op->other_layer + ": " : "";
  return fmt::format("{}{}{}{}", indent, of_layer, prefix, linked.op->name);
}

std::string Size(const LinkedEvent& linked) {
  const model::Event& event = *linked.event;
  if (event.bytes == kUnknownBytes || event.Has(kFlagPollRun)) return "";
  switch (linked.op->kind) {
    case OpKind::kSend:
    case OpKind::kReceive:
    case OpKind::kSendReceive:
    case OpKind::kActiveMessage:
    case OpKind::kPut:
    case OpKind::kGet:
      return model::SizeText(event.bytes);
    default:
      return event.bytes == 0 ? "" : model::SizeText(event.bytes);
  }
}

std::string Cause(const LinkedEvent& linked) {
  if (linked.origin == Origin::kUnknown) {
    return linked.call == nullptr ? "unknown" : "unknown, during " + linked.call->name;
  }
  std::string cause;
  if (linked.call != nullptr && linked.call != linked.op) cause = linked.call->name;
  if (linked.ucp_op != nullptr && linked.ucp_op != linked.call) {
    cause += (cause.empty() ? "" : " > ") + linked.ucp_op->name;
  }
  return linked.origin == Origin::kLater && !cause.empty() ? cause + ", later" : cause;
}

// What the other columns leave unsaid.
std::string Details(const LinkedEvent& linked) {
  model::Event rest = *linked.event;
  rest.bytes = kUnknownBytes;
  rest.endpoint = 0;
  rest.flags &= ~(kFlagLater | kFlagOriginUnknown);
  if (!linked.am_id) return model::ArgumentsText(*linked.process, rest);

  rest.op = 0;  // The link knows the receiver's handler; the sender's own may be another.
  const std::string outcome = model::ArgumentsText(*linked.process, rest);
  const std::string id = fmt::format("id {}", *linked.am_id);
  return (linked.handler.empty() ? id : fmt::format("{} ({})", linked.handler, id)) +
         (outcome.empty() ? "" : ", " + outcome);
}

std::string CallersText(const LinkedEvent& linked) {
  std::string text;
  for (const analysis::Caller& caller : analysis::CallersOf(linked)) {
    text += (text.empty() ? "" : " < ") + caller.site;
  }
  return text;
}

Table::Row MakeRow(const LinkedEvent& linked, std::string time) {
  const model::Process& process = *linked.process;
  const model::Interface* path = linked.interface;
  return {std::move(time), process.rank >= 0 ? std::to_string(process.rank) : "",
          Route(linked),   Operation(linked),
          Size(linked),    path != nullptr ? path->transport + "/" + path->device : "",
          Cause(linked),   model::SiteText(process, linked.event->site),
          Details(linked)};
}

Table::Row GapRow(const model::Process& process, const model::Gap& gap, std::string time) {
  Table::Row row = {std::move(time), process.rank >= 0 ? std::to_string(process.rank) : "",
                    analysis::HostAndPid(process), "-- gap --"};
  row.resize(kDetailsColumn);
  row.push_back(GapText(gap));
  return row;
}

}  // namespace

void PrintEvents(const model::Job& job, const analysis::Links& links,
                 const analysis::OtherEnds& ends, jobs::MergedHistory& history, bool with_callers,
                 Output& out) {
  Table table({{"TIME"},
               {"RANK", kRight},
               {"PROCESS AND PEER"},
               {"OPERATION"},
               {"SIZE", kRight},
               {"TRANSPORT"},
               {"CAUSED BY"},
               {"SITE"},
               {"DETAILS"},
               {"CALLED FROM"}});
  std::string day;
  size_t rows = 0;
  bool any_event = false;
  while (const auto entry = history.Next()) {
    const model::Gap* gap = entry->gap;
    // That one lies before all else, and a note has told of it.
    if (gap != nullptr && gap->cause == model::GapCause::kWrapped) continue;
    const std::string time = model::PreciseTimeText(gap != nullptr ? gap->end : entry->event->time);
    if (day.empty() || !time.starts_with(day)) {
      table.Print(out);
      day = time.substr(0, kDateLength - 1);
      out.Print("\nEvents of {}\n", day);
    }
    if (gap != nullptr) {
      table.Add(GapRow(job.processes[entry->process], *gap, time.substr(kDateLength)));
      continue;
    }
    any_event = true;
    const LinkedEvent linked = links.Link(entry->process, *entry->event);
    Table::Row row = MakeRow(linked, time.substr(kDateLength));
    if (const auto other = ends.Of(linked)) {
      row[kDetailsColumn] += fmt::format(", {} {}", IsInbound(linked) ? "from" : "to",
                                         model::MemoryText(other->memory, other->gpu));
    }
    if (with_callers) row.push_back(CallersText(linked));
    table.Add(std::move(row));
    if (++rows % kBatchRows == 0) table.Print(out);
    if (out.error() != 0) return;
  }
  table.Print(out);
  if (!any_event) out.Write("\nNo events match.\n");
}

}  // namespace uctrace::cli
