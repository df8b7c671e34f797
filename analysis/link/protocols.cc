// A sender's records show the protocol in its first packet. They show the path of a rendezvous only
// if the sender pushed the data. Else the receiver's totals say over what it fetches from this
// sender; if it never does, it has mapped the sender's memory, or has not asked for the data.
#include "analysis/link/protocols.h"

#include <algorithm>
#include <tuple>

#include "model/facts.h"

namespace uctrace::analysis {
namespace {

using model::Event;
using model::Interface;
using model::Process;

// Sends whose completion cannot be followed would otherwise pile up.
constexpr size_t kMostOpen = 1 << 16;

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

const Interface* InterfaceOf(const Process& process, uint32_t endpoint) {
  const uint32_t interface = process.uct_endpoints[endpoint].interface;
  return interface == 0 ? nullptr : &process.interfaces[interface];
}

using Sum = ProtocolTotals::Sum;

Sum One(uint64_t bytes) { return bytes == kUnknownBytes ? Sum{1} : Sum{1, bytes, bytes, bytes}; }

void AddTo(Sum& sum, const Sum& part) {
  sum = {sum.count + part.count, sum.bytes + part.bytes, std::min(sum.smallest, part.smallest),
         std::max(sum.largest, part.largest)};
}

}  // namespace

std::string_view Name(Protocol protocol) {
  if (protocol == Protocol::kUnknown) return "unknown";
  return protocol == Protocol::kEager ? "eager" : "rendezvous";
}

bool IsTransmission(const model::Op& op, const Event& event) {
  return event.layer == Layer::kUcp && !event.Has(kFlagCompletion) && event.status >= 0 &&
         (op.kind == OpKind::kSend || op.kind == OpKind::kActiveMessage);
}

ProtocolTracker::ProtocolTracker(const model::Job& job, const Links& links, ProcessIndex process,
                                 Take take)
    : job_(job),
      links_(links),
      index_(process),
      process_(job.processes[process]),
      take_(std::move(take)) {
  for (const model::Op& op : *process_.ops) {
    Packet packet = op.kind == OpKind::kPut ? Packet::kRendezvousData : Packet::kOther;
    if (op.name.starts_with("uct_ep_tag_eager")) packet = Packet::kEager;
    if (op.name.starts_with("uct_ep_tag_rndv")) packet = Packet::kReadyToSend;
    packet_of_op_.push_back(packet);
  }
  // Releases differ in the names' beginnings and in the variants that they have, not in these
  // words.
  for (const model::Handler& handler : process_.handlers) {
    const std::string_view name = handler.name;
    if (Contains(name, "_rts")) {
      packet_of_id_[handler.id] = Packet::kReadyToSend;
    } else if (Contains(name, "rndv_data")) {
      packet_of_id_[handler.id] = Packet::kRendezvousData;
    } else if ((Contains(name, "eager") && !Contains(name, "_ack")) ||
               (name.starts_with("ucp_am_") && !Contains(name, "rndv"))) {
      packet_of_id_[handler.id] = Packet::kEager;
    }
  }
}

ProtocolTracker::Key ProtocolTracker::KeyOf(const Event& event) const {
  return {event.ucp, event.site != 0 ? process_.sites[event.site].thread : event.thread};
}

ProtocolTracker::Packet ProtocolTracker::PacketOf(const Event& event) const {
  if (process_.op(event.op).kind != OpKind::kActiveMessage) return packet_of_op_[event.op];
  const auto found = packet_of_id_.find(event.key);
  return found == packet_of_id_.end() ? Packet::kOther : found->second;
}

void ProtocolTracker::Add(const Event& event) {
  if (event.layer == Layer::kUct) return Observe(event);
  if (event.layer != Layer::kUcp) return;
  if (IsTransmission(process_.op(event.op), event)) return Begin(event);
  if (event.Has(kFlagCompletion) && !event.Has(kFlagReleased)) Close(open_.find(KeyOf(event)));
}

void ProtocolTracker::Begin(const Event& send) {
  const Key key = KeyOf(send);
  // Another thread's may still have operations to come.
  if (returned_ && returned_->second == key.second) Close(open_.find(*returned_));
  Close(open_.find(key));  // The numbers have wrapped around.
  if (open_.size() >= kMostOpen) Close(open_.begin());
  open_[key] = {{send}};
  if (!send.Has(kFlagInProgress)) returned_ = key;
}

void ProtocolTracker::Observe(const Event& operation) {
  if (operation.Has(kFlagCompletion) || operation.Has(kFlagOriginUnknown) || operation.status < 0) {
    return;
  }
  const auto open = open_.find(KeyOf(operation));
  if (open == open_.end()) return;
  auto& [transmission, announced_on] = open->second;
  const Packet packet = PacketOf(operation);
  const Path path = {InterfaceOf(process_, operation.endpoint), &process_.op(operation.op)};
  if (transmission.protocol == Protocol::kUnknown) {
    if (packet == Packet::kEager) {
      transmission = {transmission.send, Protocol::kEager, path};
      Close(open);
    } else if (packet == Packet::kReadyToSend) {
      transmission = {transmission.send, Protocol::kRendezvous, path};
      announced_on = operation.endpoint;
    }
    return;
  }
  // A put from the sender's GPU into its own host memory is only a stage on the way.
  if (packet == Packet::kRendezvousData &&
      links_.UctPeer(index_, operation.endpoint) == links_.UctPeer(index_, announced_on)) {
    transmission.path = path;
    announced_on = 0;
    Close(open);
  }
}

void ProtocolTracker::Close(std::map<Key, Open>::iterator open) {
  if (open == open_.end()) return;
  auto& [transmission, announced_on] = open->second;
  if (announced_on != 0) {
    const MemoryKind memory = transmission.send.memory;
    const bool on_gpu = memory == MemoryKind::kDevice || memory == MemoryKind::kManaged;
    const auto [known, fresh] = fetched_over_.try_emplace({announced_on, on_gpu});
    if (fresh) known->second = FetchedOver(announced_on, on_gpu);
    transmission.path = known->second.value_or(transmission.path);
  }
  take_(transmission);
  open_.erase(open);
}

void ProtocolTracker::Finish() {
  while (!open_.empty()) Close(open_.begin());
}

std::optional<Path> ProtocolTracker::FetchedOver(uint32_t endpoint, bool on_gpu) const {
  const std::optional<ProcessIndex> peer = links_.UctPeer(index_, endpoint);
  if (!peer) return Path{};
  const Process& receiver = job_.processes[*peer];
  // Through xpmem it could have mapped any buffer, and that leaves no record.
  if (Contains(receiver.Fact(fact::kUcxDomains), "xpmem") &&
      receiver.Fact(fact::kHost) == process_.Fact(fact::kHost)) {
    return Path{};
  }
  std::optional<Path> only;
  for (const model::Traffic& traffic : receiver.traffic) {
    const Path path = {InterfaceOf(receiver, traffic.endpoint), &receiver.op(traffic.op)};
    if (traffic.count == 0 || path.op->kind != OpKind::kGet || path.interface == nullptr ||
        links_.UctPeer(*peer, traffic.endpoint) != index_ ||
        (!on_gpu && path.interface->transport == "cuda_ipc")) {
      continue;
    }
    if (only && only->interface->transport != path.interface->transport) return Path{};
    only = path;
  }
  return only;
}

void CountProtocols(const model::Job& job, const Links& links, EventSource& source,
                    ProcessIndex index, ProtocolTotals& totals) {
  const Process& process = job.processes[index];
  std::map<std::tuple<model::OpId, Protocol, const Interface*>, Sum> messages;
  // By call, op, endpoint and active-message id, with one event to take the names from.
  std::map<std::tuple<model::OpId, model::OpId, uint32_t, uint32_t>, std::pair<Event, Sum>> issued;
  ProtocolTracker tracker(job, links, index, [&](const Transmission& each) {
    AddTo(messages[{process.sites[each.send.site].op, each.protocol, each.path.interface}],
          One(each.send.bytes));
  });
  source.Read(index, [&](std::span<const Event> events, std::span<const model::Gap> /*gaps*/) {
    for (const Event& event : events) {
      tracker.Add(event);
      if (event.layer != Layer::kUct || event.Has(kFlagCompletion) || event.status < 0) continue;
      const model::OpId call = event.Has(kFlagOriginUnknown) ? 0 : process.sites[event.site].op;
      const uint32_t id = process.op(event.op).kind == OpKind::kActiveMessage ? event.key : 0;
      const auto entry = issued.try_emplace({call, event.op, event.endpoint, id}, event, Sum{});
      AddTo(entry.first->second.second, One(event.bytes));
    }
  });
  tracker.Finish();

  const auto name = [&](model::OpId op) { return op == 0 ? "" : process.op(op).name; };
  const auto transport = [](const Interface* path) { return path ? path->transport : ""; };
  for (const auto& [key, sum] : messages) {
    const auto& [call, protocol, path] = key;
    AddTo(totals.messages[{name(call), protocol, transport(path)}], sum);
  }
  for (const auto& [key, entry] : issued) {
    const LinkedEvent linked = links.Link(index, entry.first);
    AddTo(totals.operations[{name(std::get<0>(key)), linked.op->name, linked.handler,
                             transport(linked.interface)}],
          entry.second);
  }
}

}  // namespace uctrace::analysis
