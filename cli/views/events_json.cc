#include "analysis/callers.h"
#include "cli/print/json_writer.h"
#include "cli/views/annotations.h"
#include "cli/views/caveat_report.h"
#include "cli/views/clocks.h"
#include "cli/views/events.h"
#include "cli/views/gap_report.h"
#include "cli/views/gpus.h"
#include "model/event_flags.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::cli {
namespace {

using analysis::LinkedEvent;
using analysis::Origin;
using model::Event;

template <typename T>
std::optional<T> NullUnless(bool known, T value) {
  return known ? std::optional(value) : std::nullopt;
}

// A script that counts events by name must count calls, so what repeats an op is named otherwise.
void WriteName(const LinkedEvent& linked, JsonWriter& json) {
  const bool completion = linked.event->Has(kFlagCompletion);
  if (!completion && !linked.event->Has(kFlagPart)) return json.Member("name", linked.op->name);
  json.Member("name", completion ? "completion" : "part");
  json.Member("of", linked.op->name);
}

void WritePeer(const LinkedEvent& linked, JsonWriter& json) {
  json.Member("peer_rank", linked.peer_rank);
  if (linked.peer == nullptr) {
    json.Member("peer_host", nullptr);
    json.Member("peer_pid", nullptr);
    return;
  }
  json.Member("peer_host", linked.peer->Fact(fact::kHost));
  json.Member("peer_pid", linked.peer->dump.pid);
}

void WriteCall(const LinkedEvent& linked, JsonWriter& json) {
  if (linked.call == nullptr || linked.origin == Origin::kUnknown) json.Member("call", nullptr);
  if (linked.call == nullptr) return;
  const model::Site& site = linked.process->sites[linked.event->site];
  json.Member(linked.origin == Origin::kUnknown ? "during" : "call", linked.call->name);
  json.Member("call_thread", site.thread);
  json.Member("call_number", linked.event->call);
  const std::string line = model::FrameText(*linked.process, site.frame);
  if (!line.empty()) json.Member("site", line);
  const std::vector<analysis::Caller> callers = analysis::CallersOf(linked);
  if (callers.empty()) return;
  json.Key("callers").Objects(callers, [&](const analysis::Caller& caller) {
    json.Member("function", NullUnless(!caller.function.empty(), caller.function));
    json.Member("site", caller.site);
  });
}

// The key for Event::extra; empty where it means nothing.
std::string_view MpiExtraKey(OpKind kind) {
  switch (kind) {
    case OpKind::kCollective:
      return "collective_number";
    case OpKind::kReceive:
    case OpKind::kSendReceive:
      return "buffer_bytes";
    case OpKind::kWait:
    case OpKind::kStart:
      return "requests";
    default:
      return "";
  }
}

void WriteDuration(const Event& event, JsonWriter& json) {
  const bool timed = (event.flags & (kFlagUntimed | kFlagCompletion | kFlagPart)) == 0;
  json.Member("duration_ns", NullUnless(timed, event.duration));
}

void WriteMpi(const LinkedEvent& linked, JsonWriter& json) {
  const Event& event = *linked.event;
  const OpKind kind = linked.op->kind;
  WriteDuration(event, json);
  if (event.comm != kNoComm) {
    json.Member("comm", model::CommName(*linked.process, event.comm));
    json.Member("comm_id", event.comm);
  }
  if (event.tag != kNoTag) json.Member("tag", NullUnless(event.tag >= 0, event.tag));
  if (event.peer == kNullPeer) json.Member("proc_null", true);
  if (kind == OpKind::kCollective && event.peer != kNoPeer) {
    json.Member("root", RankOrNull(event.peer));
  }
  if (event.reduction != Reduction::kNone) json.Member("reduction", model::Name(event.reduction));
  if (kind == OpKind::kAbort) json.Member("code", static_cast<int32_t>(event.extra));
  const std::string_view key = MpiExtraKey(kind);
  if (!key.empty() && event.extra != 0 && !event.Has(kFlagPollRun)) {
    json.Member(key, NullUnless(event.extra != kUnknownBytes, event.extra));
  }
}

void WriteUct(const LinkedEvent& linked, JsonWriter& json) {
  if (linked.interface != nullptr) {
    json.Member("transport", linked.interface->transport);
    json.Member("device", linked.interface->device);
    json.Member("memory_domain", linked.interface->domain);
  }
  if (linked.ucp_op != nullptr) json.Member("ucp", linked.ucp_op->name);
  if (linked.event->extra != 0) json.Member("uct_number", linked.event->extra);
  if (linked.am_id) {
    json.Member("handler", NullUnless<std::string_view>(!linked.handler.empty(), linked.handler));
  }
}

// 64-bit patterns are hexadecimal text, which every JSON parser keeps whole.
void WriteUcx(const LinkedEvent& linked, JsonWriter& json) {
  const Event& event = *linked.event;
  const OpKind kind = linked.op->kind;
  if (event.status != 0) json.Member("status_name", model::UcsStatusName(event.status));
  if (event.endpoint != 0) json.Member("endpoint", event.endpoint);
  if (event.ucp != 0) json.Member("ucp_number", event.ucp);
  if (event.layer == Layer::kUct) WriteUct(linked, json);
  if (kind == OpKind::kActiveMessage) {
    json.Member("am_id", event.key);
  } else if (kind == OpKind::kPut || kind == OpKind::kGet || kind == OpKind::kAtomic) {
    json.Member("remote_address", model::HexText(event.address));
    json.Member("rkey_digest", model::HexText(event.key));
  } else if (kind == OpKind::kSend || kind == OpKind::kReceive || kind == OpKind::kProbe) {
    json.Member("ucx_tag", model::HexText(event.address));
    if (kind != OpKind::kSend && event.layer == Layer::kUcp && !event.Has(kFlagPollRun)) {
      json.Member("ucx_tag_mask", model::HexText(event.extra));
    }
  }
}

void WriteEvent(const LinkedEvent& linked, const analysis::OtherEnds& ends, JsonWriter& json) {
  const Event& event = *linked.event;
  json.Member("time_ns", event.time);
  WriteProcess(*linked.process, json);
  json.Member("tid", event.tid);
  json.Member("layer", model::LayerName(*linked.op));
  WriteName(linked, json);
  json.Member("bytes", NullUnless(event.bytes != kUnknownBytes, event.bytes));
  json.Member("status", event.status);
  if (linked.has_peer) WritePeer(linked, json);
  WriteCall(linked, json);
  if (event.layer == Layer::kMpi) WriteMpi(linked, json);
  if (model::IsUcx(event.layer)) WriteUcx(linked, json);
  if (model::IsOtherLayer(event.layer)) WriteDuration(event, json);
  if (event.layer == Layer::kApplication) WriteAnnotation(linked, json);
  if (event.Has(kFlagPollRun)) json.Member("polls", event.extra);
  if (event.memory != MemoryKind::kHost) {
    WritePlace("", analysis::PlaceIn(*linked.process, event.memory, event.gpu), json);
  }
  if (const auto other = ends.Of(linked)) WritePlace("peer_", other, json);
  json.Key("flags").Array([&] {
    for (const auto& [flag, name] : model::kFlagNames) {
      if (event.Has(flag)) json.Value(name);
    }
  });
}

}  // namespace

void WriteEvents(const model::Job& job, const analysis::ClockReport& clocks,
                 const analysis::Links& links, const analysis::OtherEnds& ends,
                 jobs::MergedHistory& history, Output& out) {
  JsonWriter json(out);
  json.Object([&] {
    WriteJobAndWarnings(job, json);
    WriteClocks(clocks, json);
    json.Key("coverage").Objects(history.coverage(), [&](const analysis::Coverage& span) {
      WriteProcess(job.processes[span.process], json);
      json.Member("traced", job.processes[span.process].dump.trace.has_value());
      json.Member("overwritten", span.overwritten);
      json.Member("first_ns", NullUnless(span.first != 0, span.first));
      json.Member("last_ns", NullUnless(span.last != 0, span.last));
      json.Member("complete_since_ns", span.complete_since);
    });
    json.Key("events").Array([&] {
      for (auto entry = history.Next(); entry && out.error() == 0; entry = history.Next()) {
        if (entry->event == nullptr) continue;
        json.Object([&] { WriteEvent(links.Link(entry->process, *entry->event), ends, json); });
      }
    });
    // Last, since damage may show only as the events are read.
    WriteProblems(job.problems, json);
    json.Key("gaps").Objects(history.gaps(), [&](const jobs::MergedHistory::ProcessGap& one) {
      WriteProcess(job.processes[one.process], json);
      json.Member("thread", one.gap.thread);
      json.Member("cause", CauseName(one.gap.cause));
      json.Member("events", one.gap.records);
      json.Member("start_ns", one.gap.start);
      json.Member("end_ns", one.gap.end);
    });
  });
}

}  // namespace uctrace::cli
