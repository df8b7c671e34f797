#include "analysis/link/gpu_flows.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Process;
using Way = model::GpuTraffic::Way;
using End = std::optional<MemoryLocation>;

struct Tally {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t numbers = 0;

  bool operator==(const Tally&) const = default;
  void Add(const Tally& other) {
    *this = {messages + other.messages, bytes + other.bytes, numbers + other.numbers};
  }
  // The tables of a live process are not copied at one instant.
  Tally Less(const Tally& other) const {
    return {messages - std::min(messages, other.messages), bytes - std::min(bytes, other.bytes)};
  }
};

using Parts = std::map<End, Tally>;

Tally TallyOf(const Parts& parts) {
  Tally sum;
  for (const auto& [place, tally] : parts) sum.Add(tally);
  return sum;
}

// One end's view of a channel.
struct Side {
  Tally all;
  Parts parts;
  bool numbered = true;  // Its numbers are the messages' places in the channel's order.
};

using ChannelKey = std::optional<std::pair<uint64_t, int32_t>>;  // Identity and tag.
using Sides = std::map<ChannelKey, Side>;

ChannelKey KeyOf(const Process& process, uint32_t comm, int32_t tag) {
  const model::Comm* row = model::FindComm(process, comm);
  if (row == nullptr || !row->has_identity || tag < 0) return std::nullopt;
  return std::pair(row->identity, tag);
}

// A process's channels in one direction, by peer.
std::map<int32_t, Sides> SidesOf(const Process& process, Way way) {
  std::set<uint32_t> with_wildcards;
  for (const model::Channel& channel : process.channels) {
    if (channel.peer == kAnyPeer || channel.tag == kAnyTag) with_wildcards.insert(channel.comm);
  }
  std::map<int32_t, Sides> peers;
  for (const model::Channel& channel : process.channels) {
    const Tally all = way == Way::kSent ? Tally{channel.sends, channel.sent_bytes}
                                        : Tally{channel.received, channel.received_bytes};
    if (all.messages == 0) continue;
    Side& side = peers[channel.peer][KeyOf(process, channel.comm, channel.tag)];
    side.all.Add(all);
    side.numbered &= !channel.several_threads && !channel.uncertain &&
                     (way == Way::kSent || !with_wildcards.contains(channel.comm));
  }
  for (const model::GpuTraffic& row : process.gpu_traffic) {
    if (row.way != way || row.messages == 0) continue;
    Side& side = peers[row.peer][KeyOf(process, row.comm, row.tag)];
    side.parts[PlaceIn(process, row.memory, row.gpu)].Add({row.messages, row.bytes, row.numbers});
  }
  return peers;
}

Sides AsOneChannel(const Sides& sides) {
  Side whole{.numbered = false};
  for (const auto& [key, side] : sides) {
    whole.all.Add(side.all);
    for (const auto& [place, tally] : side.parts) whole.parts[place].Add(tally);
  }
  return {{std::nullopt, whole}};
}

// What was not on CUDA memory was on the host's, unless the process could not tell.
void AddRest(const Process& process, Side& side) {
  const Tally rest = side.all.Less(TallyOf(side.parts));
  if (rest.messages != 0)
    side.parts[SawAllMemory(process) ? End(MemoryLocation{}) : End()].Add(rest);
}

using Flows = std::map<std::pair<End, End>, Tally>;

void JoinChannel(Side sender, Side receiver, Flows& flows) {
  Parts& sent = sender.parts;
  Parts& received = receiver.parts;
  if (sender.numbered && receiver.numbered) {
    std::erase_if(sent, [&](const auto& part) {
      const auto same = std::ranges::find(received, part.second, &Parts::value_type::second);
      if (part.second.numbers == 0 || same == received.end()) return false;
      flows[{part.first, same->first}].Add(part.second);
      received.erase(same);
      return true;
    });
  }
  const Tally all_sent = TallyOf(sent);
  const Tally all_received = TallyOf(received);
  if (sent.size() == 1 && all_received.messages < all_sent.messages + (received.size() > 1)) {
    const End from = sent.begin()->first;
    for (const auto& [to, tally] : received) flows[{from, to}].Add(tally);
    const Tally unreceived = all_sent.Less(all_received);
    if (unreceived.messages != 0) flows[{from, End()}].Add(unreceived);
    return;
  }
  const bool one_target = received.size() == 1 && all_received.messages >= all_sent.messages;
  for (const auto& [from, tally] : sent) {
    flows[{from, one_target ? received.begin()->first : End()}].Add(tally);
  }
}

bool HasCudaMemory(const Sides& sides) {
  return std::ranges::any_of(sides, [](const auto& side) { return !side.second.parts.empty(); });
}

Flows JoinPair(const Process& sender, Sides sent, const Process* receiver, Sides received) {
  // A channel without a name may hide some of any other.
  if (sent.contains(std::nullopt) || received.contains(std::nullopt)) {
    sent = AsOneChannel(sent);
    received = AsOneChannel(received);
  }
  Flows flows;
  for (auto& [key, side] : sent) {
    Side& other = received[key];
    AddRest(sender, side);
    if (receiver != nullptr) AddRest(*receiver, other);
    JoinChannel(std::move(side), std::move(other), flows);
  }
  return flows;
}

}  // namespace

std::vector<GpuFlow> JoinFlows(const model::Job& job, const Links& links) {
  std::vector<GpuFlow> joined;
  const auto has_none = [](const Process& process) { return process.gpu_traffic.empty(); };
  if (std::ranges::all_of(job.processes, has_none)) return joined;
  std::vector<std::map<int32_t, Sides>> receives;
  receives.reserve(job.processes.size());
  for (const Process& process : job.processes) receives.push_back(SidesOf(process, Way::kReceived));

  for (ProcessIndex src = 0; src < job.processes.size(); ++src) {
    const Process& sender = job.processes[src];
    for (auto& [rank, sent] : SidesOf(sender, Way::kSent)) {
      const std::optional<ProcessIndex> dst = links.ProcessOfRank(rank);
      Sides received;
      if (dst && links.ProcessOfRank(sender.rank) == src) received = receives[*dst][sender.rank];
      if (!HasCudaMemory(sent) && !HasCudaMemory(received)) continue;
      const Process* receiver = dst ? &job.processes[*dst] : nullptr;
      for (const auto& [ends, tally] :
           JoinPair(sender, std::move(sent), receiver, std::move(received))) {
        joined.push_back({src, rank, dst, ends.first, ends.second, tally.messages, tally.bytes});
      }
    }
  }
  return joined;
}

}  // namespace uctrace::analysis
