#include "analysis/link/gpu_other_ends.h"

#include <algorithm>
#include <set>

#include "analysis/link/gpu_flows.h"
#include "analysis/link/messages.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

MemoryLocation PlaceOf(const model::Process& process, const model::Event& event) {
  return PlaceIn(process, event.memory, event.gpu);
}

// Empty for what is no point-to-point message.
std::optional<bool> IsInbound(const LinkedEvent& linked) {
  const model::Op* op = linked.event->layer == Layer::kUct ? linked.ucp_op : linked.op;
  if (op == nullptr) return std::nullopt;
  if (op->kind == OpKind::kSendReceive) {
    return linked.event->Has(kFlagPart) || linked.event->Has(kFlagCompletion);
  }
  if (op->kind != OpKind::kSend && op->kind != OpKind::kReceive) return std::nullopt;
  return op->kind == OpKind::kReceive;
}

// The CUDA memory behind the target's part of the window of a one-sided call.
std::optional<MemoryLocation> TargetOf(const LinkedEvent& linked) {
  const model::Comm* window = model::FindComm(*linked.process, linked.event->comm);
  if (linked.peer == nullptr || window == nullptr || !window->has_identity) return std::nullopt;
  for (const model::GpuTraffic& row : linked.peer->gpu_traffic) {
    if (row.way != model::GpuTraffic::Way::kExposed) continue;
    const model::Comm* exposed = model::FindComm(*linked.peer, row.comm);
    if (exposed != nullptr && exposed->has_identity && exposed->identity == window->identity) {
      return PlaceIn(*linked.peer, row.memory, row.gpu);
    }
  }
  return std::nullopt;
}

}  // namespace

OtherEnds::OtherEnds(const model::Job& job, const Links& links, EventSource& source,
                     const std::vector<ProcessIndex>& chosen)
    : job_(job) {
  const std::vector<GpuFlow> flows = JoinFlows(job, links);
  NoteTotals(flows);
  const std::set<ProcessIndex> asked(chosen.begin(), chosen.end());
  std::set<ProcessIndex> involved;
  for (const GpuFlow& flow : flows) {
    if (flow.dst && (asked.contains(flow.src) || asked.contains(*flow.dst))) {
      involved.insert({flow.src, *flow.dst});
    }
  }
  uint64_t events = 0;
  for (const ProcessIndex index : involved) events += source.Size(index);
  if (events > kMostEvents) return;
  for (const ProcessIndex index : involved) Read(source, index);
  Match();
}

void OtherEnds::NoteTotals(const std::vector<GpuFlow>& flows) {
  const auto note = [&](const decltype(totals_)::key_type& key,
                        const std::optional<MemoryLocation>& other) {
    std::optional<MemoryLocation>& known = totals_.try_emplace(key, other).first->second;
    if (known != other) known.reset();
  };
  for (const GpuFlow& flow : flows) {
    note({flow.src, false, flow.dst_rank, flow.from}, flow.to);
    if (flow.dst) note({*flow.dst, true, job_.processes[flow.src].rank, flow.to}, flow.from);
  }
}

std::optional<MemoryLocation> OtherEnds::ByTotals(ProcessIndex process, bool inbound, int32_t peer,
                                                  MemoryLocation own) const {
  const auto exact = totals_.find({process, inbound, peer, own});
  // A flow whose end is unknown here may hold the message as well.
  const auto vague = totals_.find({process, inbound, peer, std::nullopt});
  if (exact == totals_.end()) return std::nullopt;
  return vague == totals_.end() || vague->second == exact->second ? exact->second : std::nullopt;
}

void OtherEnds::Read(EventSource& source, ProcessIndex index) {
  const model::Process& process = job_.processes[index];
  MessageNamer namer(job_, source, index);
  source.Read(index, [&](std::span<const model::Event> events, std::span<const model::Gap> gaps) {
    for (const model::Gap& gap : gaps) namer.Skip(gap);
    for (const model::Event& event : events) {
      const std::optional<MessageId> id = namer.Name(event);
      const model::Op& op = process.op(event.op);
      const bool inbound = EndsAReceive(op, event);
      // A matched probe ends a receive, but has no buffer.
      if ((!inbound && !BeginsASend(op, event)) || op.kind == OpKind::kProbe) continue;
      const bool sure = id && (event.memory != MemoryKind::kHost || SawAllMemory(process));
      messages_.push_back({index, event.site, event.call, inbound, event.peer, event.tag,
                           PlaceOf(process, event), sure ? DigestOf(*id) : 0});
    }
  });
}

void OtherEnds::Match() {
  std::ranges::sort(messages_, {}, &Message::name);
  for (size_t i = 1; i < messages_.size(); ++i) {
    Message& one = messages_[i - 1];
    Message& next = messages_[i];
    if (one.name == 0 || one.name != next.name || one.inbound == next.inbound) continue;
    one.other = next.own;
    next.other = one.own;
  }
  for (Message& message : messages_) {
    if (message.other) continue;
    message.other = ByTotals(message.process, message.inbound, message.peer, message.own);
  }
  std::ranges::sort(messages_, {}, &Message::Call);
}

// MPI_Startall has several messages. Those that the event may belong to must agree.
std::optional<MemoryLocation> OtherEnds::OfMessage(const LinkedEvent& linked, bool inbound) const {
  const model::Event& event = *linked.event;
  const auto process = static_cast<ProcessIndex>(linked.process - job_.processes.data());
  const bool is_mpi = event.layer == Layer::kMpi;
  std::set<std::optional<MemoryLocation>> others;
  for (const Message& message : std::ranges::equal_range(
           messages_, std::tuple(process, event.site, event.call, inbound), {}, &Message::Call)) {
    if (linked.peer_rank.value_or(message.peer) != message.peer) continue;
    if (is_mpi && event.tag >= 0 && event.tag != message.tag) continue;
    others.insert(message.other);
  }
  if (others.size() == 1) return *others.begin();
  // The totals say nothing of a receive that is still open, or of a request that is only made.
  const bool counted = BeginsASend(*linked.op, event) || EndsAReceive(*linked.op, event) ||
                       (is_mpi && linked.op->Has(kTraitMatched));
  if (!counted) return std::nullopt;
  return ByTotals(process, inbound, event.peer, PlaceOf(*linked.process, event));
}

std::optional<MemoryLocation> OtherEnds::Of(const LinkedEvent& linked) const {
  const model::Event& event = *linked.event;
  const OpKind kind = linked.op->kind;
  if (event.layer == Layer::kMpi &&
      (kind == OpKind::kPut || kind == OpKind::kGet || kind == OpKind::kAtomic)) {
    return TargetOf(linked);
  }
  const bool is_uct = event.layer == Layer::kUct;
  if (is_uct) {
    // Other transports may reach a buffer of UCX's own, in place of the message's.
    if (linked.interface == nullptr || linked.interface->transport != kCudaIpc) return std::nullopt;
    if (linked.peer == nullptr) return std::nullopt;
    if (const std::optional<MemoryLocation> only = OnlyDeviceOf(*linked.peer)) return only;
  }
  const std::optional<bool> inbound = IsInbound(linked);
  if (totals_.empty() || !inbound || linked.origin == Origin::kUnknown) return std::nullopt;
  const std::optional<MemoryLocation> other = OfMessage(linked, *inbound);
  if (!other || (is_uct && other->memory != MemoryKind::kDevice)) return std::nullopt;
  const bool all_host = event.memory == MemoryKind::kHost && other->memory == MemoryKind::kHost;
  return all_host ? std::nullopt : other;
}

}  // namespace uctrace::analysis
