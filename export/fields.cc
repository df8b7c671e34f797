#include "export/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/names.h"
#include "model/event_flags.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::exports {
namespace {

using analysis::LinkedEvent;
using model::Event;
using enum Field;

template <typename Map, typename Make>
std::string_view Cached(Map& cache, const typename Map::key_type& key, const Make& make) {
  const auto [entry, fresh] = cache.try_emplace(key);
  if (fresh) entry->second = make();
  return entry->second;
}

std::string FlagsText(const Event& event) {
  std::string text;
  for (const auto& [flag, name] : model::kFlagNames) {
    if (event.Has(flag)) text.append(text.empty() ? "" : " ").append(name);
  }
  return text;
}

std::string_view CauseName(model::GapCause cause) {
  constexpr std::array kNames = {"wrapped", "outrun", "size_limit", "damaged"};
  return kNames.at(static_cast<size_t>(cause));
}

}  // namespace

void Describer::SetNumber(Field field, int64_t number) {
  fields_.values[static_cast<size_t>(field)] = number;
}

void Describer::SetText(Field field, std::string_view printable) {
  if (!printable.empty()) fields_.values[static_cast<size_t>(field)] = printable;
}

std::string_view Describer::Printable(const std::string& lasting) {
  return Cached(printable_, &lasting, [&] { return model::Printable(lasting); });
}

void Describer::Start(model::TimeNs time, int32_t tid) {
  fields_ = {};
  if (host_.empty()) host_ = model::Printable(process_.Fact(fact::kHost));
  SetNumber(kTime, time);
  if (process_.rank >= 0) SetNumber(kRank, process_.rank);
  SetText(kHost, host_);
  SetNumber(kPid, process_.dump.pid);
  if (tid != 0) SetNumber(kTid, tid);
}

const Fields& Describer::Describe(const Item& item) {
  const Event& event = item.event;
  const LinkedEvent linked = links_.Link(index_, event);
  Start(event.time, event.tid);
  SetText(kLayer, model::LayerName(*item.op));
  // As in `events`: to count a name is to count calls.
  const bool repeats = (event.flags & (kFlagCompletion | kFlagPart)) != 0;
  SetText(repeats ? kOf : kName, Printable(item.op->name));
  if (repeats) SetText(kName, event.Has(kFlagCompletion) ? "completion" : "part");
  if (linked.peer_rank) SetNumber(kPeerRank, *linked.peer_rank);
  if (event.layer == Layer::kApplication) {
    DescribeApplication(item);
  } else {
    const bool sized = event.bytes != 0 || linked.has_peer;
    if (sized && event.bytes != kUnknownBytes && !event.Has(kFlagPollRun)) {
      SetNumber(kBytes, static_cast<int64_t>(event.bytes));
    }
    DescribeCause(linked);
    if (event.layer == Layer::kMpi) DescribeMpi(item);
    if (model::IsUcx(event.layer)) DescribeUcx(linked);
    if (model::IsOtherLayer(event.layer) && !repeats && !event.Has(kFlagUntimed)) {
      SetNumber(kDuration, event.duration);
    }
  }
  if (event.site != 0 && linked.origin != analysis::Origin::kUnknown) {
    SetText(kSite,
            Cached(sites_, event.site, [&] { return model::SiteText(process_, event.site); }));
  }
  if (event.memory != MemoryKind::kHost) SetText(kMemory, model::Name(event.memory));
  if (event.gpu != 0) SetText(kGpu, Printable(process_.gpus[event.gpu].uuid));
  if (event.Has(kFlagPollRun)) SetNumber(kCount, static_cast<int64_t>(event.extra));
  if (event.status != 0) SetNumber(kStatus, event.status);
  SetText(kFlags, Cached(flags_, event.flags, [&] { return FlagsText(event); }));
  return fields_;
}

void Describer::DescribeCause(const LinkedEvent& linked) {
  if (linked.call == nullptr || linked.origin == analysis::Origin::kUnknown) return;
  SetText(kCall, Printable(linked.call->name));
  SetNumber(kCallThread, process_.sites[linked.event->site].thread);
  SetNumber(kCallNumber, linked.event->call);
}

void Describer::DescribeMpi(const Item& item) {
  const Event& event = item.event;
  // The receive of an MPI_Sendrecv lasts as long as its call.
  const bool timed = item.IsCall() || (event.Has(kFlagPart) && event.duration != 0);
  if (timed && !event.Has(kFlagUntimed)) SetNumber(kDuration, event.duration);
  if (item.end != MessageEnd::kNone) {
    SetText(kMessage, item.end == MessageEnd::kSend ? "send" : "receive");
  }
  if (item.message != 0) {
    // With a letter in front, no reader takes it for a number and rounds it.
    message_id_ = fmt::format("m{:016x}", item.message);
    SetText(kMessageId, message_id_);
  }
  if (event.tag >= 0) SetNumber(kTag, event.tag);
  if (event.comm != kNoComm) {
    if (last_comm_.first != event.comm) {
      last_comm_ = {event.comm, model::CommName(process_, event.comm)};
    }
    SetText(kComm, last_comm_.second);
  }
  SetText(kReduction, model::Name(event.reduction));
  if (item.op->kind != OpKind::kCollective) return;
  if (event.peer >= 0) SetNumber(kRoot, event.peer);
  if (event.extra != 0) SetNumber(kCollectiveNumber, static_cast<int64_t>(event.extra));
}

void Describer::DescribeUcx(const LinkedEvent& linked) {
  if (linked.ucp_op != nullptr) SetText(kUcp, Printable(linked.ucp_op->name));
  if (linked.interface != nullptr) {
    SetText(kTransport, Printable(linked.interface->transport));
    SetText(kDevice, Printable(linked.interface->device));
  }
  handler_ = linked.handler;
  SetText(kHandler, handler_);
}

void Describer::DescribeApplication(const Item& item) {
  const Event& event = item.event;
  SetText(kLabel, Printable(process_.labels[event.key]));
  if (item.op->kind == OpKind::kPoint) {
    fields_.values[static_cast<size_t>(kValue)] = model::ValueOf(event);
  } else if (item.op->kind == OpKind::kObjectRecord) {
    text_ = model::Printable(process_.texts[event.extra]);
    SetText(kText, text_);
  } else if (event.Has(kFlagCompletion) && !event.Has(kFlagUntimed)) {
    SetNumber(kDuration, event.duration);
  }
}

const Fields& Describer::Describe(const model::Gap& gap) {
  Start(gap.start, TidOfSlot(process_, gap.thread));
  SetNumber(kDuration, std::max<int64_t>(gap.end - gap.start, 0));
  if (gap.thread == 0) SetText(kLayer, model::Name(Layer::kApplication));
  SetText(kName, "gap");
  SetText(kText, CauseName(gap.cause));
  SetNumber(kCount, static_cast<int64_t>(gap.records));
  return fields_;
}

std::string_view Describer::Title(const Item& item) {
  const Event& event = item.event;
  const bool labelled = event.layer == Layer::kApplication && !process_.labels[event.key].empty();
  const std::string_view name = Printable(labelled ? process_.labels[event.key] : item.op->name);
  const bool ends = event.Has(kFlagCompletion);
  if (!ends && !event.Has(kFlagPart)) return name;
  const uint32_t key = (labelled ? event.key : event.op) << 2 | (labelled ? 2 : 0) | (ends ? 1 : 0);
  return Cached(titles_, key, [&] { return (ends ? "end of " : "part of ") + std::string(name); });
}

std::string ProcessTitle(const model::Process& process) {
  if (analysis::IsMpiRank(process)) return fmt::format("rank {}", process.rank);
  const std::string_view program = model::ProgramOf(process);
  return fmt::format("{} on {}", model::Printable(program.substr(program.rfind('/') + 1)),
                     analysis::HostAndPid(process));
}

int32_t TidOfSlot(const model::Process& process, uint16_t slot) {
  const auto thread = std::ranges::find(process.threads, slot, &model::Thread::slot);
  return thread != process.threads.end() ? thread->tid : 0;
}

void AppendNumber(int64_t number, std::string& text) {
  std::array<char, 24> digits;
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void AppendNumber(double number, std::string& text) {
  const std::string digits = fmt::format("{}", number);
  text += digits == "-nan" ? "nan" : digits;
  if (digits.find_first_of(".en") == std::string::npos) text += ".0";
}

}  // namespace uctrace::exports
