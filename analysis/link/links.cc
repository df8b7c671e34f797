#include "analysis/link/links.h"

#include <functional>

#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;

// Notes that `process` fits `key`. A key that two processes fit names neither.
template <typename Map>
void Claim(Map& owners, const typename Map::key_type& key, ProcessIndex process) {
  const auto [entry, fresh] = owners.try_emplace(key, process);
  if (!fresh && entry->second != process) entry->second.reset();
}

struct Address {
  uint64_t digest = 0;
  std::string_view transport;
  std::optional<std::string_view> host;  // Empty for the whole job.

  bool operator==(const Address&) const = default;
};

struct AddressHash {
  size_t operator()(const Address& address) const {
    return address.digest ^ std::hash<std::optional<std::string_view>>()(address.host);
  }
};

// Whose address is which, on each host and in the whole job.
class AddressBook {
 public:
  explicit AddressBook(const model::Job& job) {
    for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
      const Process& process = job.processes[index];
      const std::string_view host = process.Fact(fact::kHost);
      const auto add = [&](uint64_t digest, std::string_view transport) {
        if (digest == 0) return;
        Claim(owners_, {digest, transport, host}, index);
        Claim(owners_, {digest, transport, std::nullopt}, index);
      };
      for (const auto& interface : process.interfaces) add(interface.address, interface.transport);
      for (const auto& endpoint : process.uct_endpoints) {
        add(endpoint.address, process.interfaces[endpoint.interface].transport);
      }
    }
  }

  // Loopback and shared-memory addresses repeat on every host, so the asking host comes first.
  std::optional<ProcessIndex> Find(uint64_t digest, std::string_view transport,
                                   std::string_view host) const {
    auto found = owners_.find({digest, transport, host});
    if (found == owners_.end()) found = owners_.find({digest, transport, std::nullopt});
    return found == owners_.end() ? std::nullopt : found->second;
  }

 private:
  std::unordered_map<Address, std::optional<ProcessIndex>, AddressHash> owners_;
};

Origin OriginOf(const model::Event& event) {
  if (event.layer == Layer::kMpi || event.layer == Layer::kApplication) return Origin::kNone;
  if (event.Has(kFlagOriginUnknown)) return Origin::kUnknown;
  if (event.site == 0) return Origin::kNone;
  return event.Has(kFlagLater) ? Origin::kLater : Origin::kDirect;
}

}  // namespace

Links::Links(const model::Job& job) : job_(job), uct_peers_(job.processes.size()) {
  const AddressBook addresses(job);
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const Process& process = job.processes[index];
    if (IsMpiRank(process)) Claim(ranks_, process.rank, index);
    const std::string_view host = process.Fact(fact::kHost);
    for (const model::UctEndpoint& endpoint : process.uct_endpoints) {
      const std::string& transport = process.interfaces[endpoint.interface].transport;
      uct_peers_[index].push_back(
          transport == "self" ? index : addresses.Find(endpoint.remote_address, transport, host));
    }
  }
}

std::optional<ProcessIndex> Links::ProcessOfRank(int32_t rank) const {
  const auto found = ranks_.find(rank);
  return found == ranks_.end() ? std::nullopt : found->second;
}

std::optional<ProcessIndex> Links::UctPeer(ProcessIndex process, uint32_t endpoint) const {
  const auto& peers = uct_peers_[process];
  return endpoint < peers.size() ? peers[endpoint] : std::nullopt;
}

std::optional<ProcessIndex> Links::UcpPeer(ProcessIndex process, uint32_t endpoint) const {
  return UctPeer(process, job_.processes[process].ucp_endpoints[endpoint].uct_endpoint);
}

void Links::LinkPeer(ProcessIndex process, LinkedEvent& linked) const {
  const model::Event& event = *linked.event;
  std::optional<ProcessIndex> peer;
  if (event.layer == Layer::kMpi || model::IsOtherLayer(event.layer)) {
    // A collective's `peer` is its root, which is not whom it talks to.
    linked.has_peer =
        linked.op->kind != OpKind::kCollective && (event.peer >= 0 || event.peer == kUnknownPeer);
    if (!linked.has_peer || event.peer < 0) return;
    linked.peer_rank = event.peer;
    peer = ProcessOfRank(event.peer);
  } else if (event.layer == Layer::kUcp) {
    linked.has_peer = event.endpoint != 0;
    peer = UcpPeer(process, event.endpoint);
  } else if (event.layer == Layer::kUct) {
    linked.has_peer = linked.op->kind != OpKind::kReceive;
    peer = UctPeer(process, event.endpoint);
  }
  if (!peer) return;
  linked.peer = &job_.processes[*peer];
  if (linked.peer->rank >= 0) linked.peer_rank = linked.peer->rank;
}

LinkedEvent Links::Link(ProcessIndex process, const model::Event& event) const {
  const Process& own = job_.processes[process];
  LinkedEvent linked = {
      .process = &own, .event = &event, .op = &own.op(event.op), .origin = OriginOf(event)};
  if (event.layer == Layer::kApplication) return linked;
  LinkPeer(process, linked);
  if (event.site != 0) linked.call = &own.op(own.sites[event.site].op);
  if (event.layer != Layer::kUct) return linked;

  if (event.ucp_op != 0) linked.ucp_op = &own.op(event.ucp_op);
  if (const uint32_t interface = own.uct_endpoints[event.endpoint].interface; interface != 0) {
    linked.interface = &own.interfaces[interface];
  }
  if (linked.op->kind == OpKind::kActiveMessage) {
    linked.am_id = event.key;
    if (linked.peer != nullptr) linked.handler = model::HandlerName(*linked.peer, event.key);
    if (linked.handler.empty()) linked.handler = model::HandlerName(own, event.key);
  }
  return linked;
}

}  // namespace uctrace::analysis
