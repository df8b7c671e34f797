#include "analysis/totals/unreceived.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "analysis/findings/wording.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Channel;
using model::Process;

constexpr uint64_t kAnyComm = 0;
constexpr uint64_t kUnlimited = ~uint64_t{0};

uint64_t Plus(uint64_t a, uint64_t b) { return a > kUnlimited - b ? kUnlimited : a + b; }
uint64_t Minus(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

// The row of a communicator that was freed long ago is gone.
uint64_t IdentityOf(const Process& process, uint32_t comm) {
  const model::Comm* row = model::FindComm(process, comm);
  return row != nullptr && row->has_identity ? row->identity : kAnyComm;
}

// The receives of one rank, finished or not, by the messages that they may have taken.
class Receives {
 public:
  explicit Receives(const Process& process) : process_(process) {
    uint64_t posted = 0;
    uint64_t placed = 0;
    for (const Channel& channel : process.channels) {
      Add(channel.comm, channel.peer, channel.tag,
          channel.uncertain ? kUnlimited : channel.received);
      posted = Plus(posted, channel.posted);
      placed = Plus(placed, channel.received);
    }
    for (const model::Request& request : process.requests) {
      const model::Op& op = process.op(request.op);
      if (!request.active || op.kind != OpKind::kReceive || op.Has(kTraitMatched)) continue;
      if (request.peer == kNullPeer) continue;
      Add(request.comm, request.peer, request.tag, 1);
      placed = Plus(placed, 1);
    }
    // Blocking receives, and requests without a row.
    Add(kNoComm, kAnyPeer, kAnyTag, Minus(posted, placed));
  }

  uint64_t Fitting(uint64_t identity, int32_t source, int32_t tag) const {
    uint64_t count = 0;
    for (const uint64_t on : {identity, kAnyComm}) {
      for (const int32_t from : {source, kAnyPeer}) {
        for (const int32_t with : {tag, kAnyTag}) count = Plus(count, At(exact_, {on, from, with}));
      }
    }
    return count;
  }

  uint64_t From(int32_t source) const { return Plus(At(totals_, source), At(totals_, kAnyPeer)); }

 private:
  template <typename Map>
  static uint64_t At(const Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found == map.end() ? 0 : found->second;
  }

  void Add(uint32_t comm, int32_t peer, int32_t tag, uint64_t count) {
    if (count == 0) return;
    const int32_t source = peer >= 0 ? peer : kAnyPeer;
    uint64_t& exact = exact_[{IdentityOf(process_, comm), source, tag >= 0 ? tag : kAnyTag}];
    exact = Plus(exact, count);
    totals_[source] = Plus(totals_[source], count);
  }

  const Process& process_;
  std::map<std::tuple<uint64_t, int32_t, int32_t>, uint64_t> exact_;
  std::map<int32_t, uint64_t> totals_;
};

bool CountedEveryReceive(const Process& process) {
  const model::Losses& losses = process.losses;
  return losses.malformed == 0 && losses[Drop::kChannels] == 0 && losses[Drop::kThreads] == 0;
}

// Sends are counted when they start. These may never have left: one that is being cancelled, and
// one in which the rank failed.
std::map<std::tuple<uint32_t, int32_t, int32_t>, uint64_t> DoubtfulSends(const Process& process) {
  std::map<std::tuple<uint32_t, int32_t, int32_t>, uint64_t> sends;
  for (const model::Request& request : process.requests) {
    if (request.active && request.cancelled && process.op(request.op).kind == OpKind::kSend) {
      ++sends[{request.comm, request.peer, request.tag}];
    }
  }
  if (!process.fault && process.failure_count == 0) return sends;
  for (const model::Thread& thread : process.threads) {
    if (!thread.inside || !thread.call) continue;
    ++sends[{thread.call->comm, thread.call->peer, thread.call->tag}];
  }
  return sends;
}

struct Flow {
  ProcessIndex sender;
  const Channel* channel;
  uint64_t sent;
};

std::vector<std::vector<Flow>> FlowsByReceiver(const Situation& situation) {
  const std::vector<Process>& processes = situation.job.processes;
  std::vector<std::vector<Flow>> flows(processes.size());
  for (const ProcessIndex sender : MpiRanks(situation)) {
    const auto doubtful = DoubtfulSends(processes[sender]);
    for (const Channel& channel : processes[sender].channels) {
      const auto receiver = situation.links.ProcessOfRank(channel.peer);
      if (channel.sends == 0 || !receiver) continue;
      const auto doubt = doubtful.find({channel.comm, channel.peer, channel.tag});
      flows[*receiver].push_back(
          {sender, &channel, Minus(channel.sends, doubt == doubtful.end() ? 0 : doubt->second)});
    }
  }
  return flows;
}

// `flows` are those of one sender.
void CompareEnds(const Process& sender, std::span<const Flow> flows, ProcessIndex receiver,
                 const Receives& receives, std::vector<Unreceived>& found) {
  uint64_t sent = 0;
  uint64_t placed = 0;
  for (const Flow& flow : flows) {
    sent = Plus(sent, flow.sent);
    const uint64_t identity = IdentityOf(sender, flow.channel->comm);
    if (identity == kAnyComm || flow.channel->tag < 0) continue;
    const uint64_t count =
        Minus(flow.sent, receives.Fitting(identity, sender.rank, flow.channel->tag));
    if (count > 0) found.push_back({flow.sender, receiver, flow.channel, flow.sent, count});
    placed = Plus(placed, count);
  }
  const uint64_t rest = Minus(Minus(sent, receives.From(sender.rank)), placed);
  if (rest > 0) found.push_back({flows[0].sender, receiver, nullptr, sent, rest});
}

Evidence CiteSender(const model::Job& job, const Unreceived& messages) {
  const Process& sender = job.processes[messages.sender];
  const Channel* channel = messages.channel;
  const std::string some =
      messages.sent == 0
          ? model::CountText(messages.count, "message")
          : fmt::format("{} of {}", messages.count, model::CountText(messages.sent, "message"));
  std::string detail = fmt::format("{} to rank {}", some, job.processes[messages.receiver].rank);
  if (channel == nullptr) {
    return {.process = messages.sender, .detail = detail, .note = "not all their tags were kept"};
  }
  detail += fmt::format(", {}, on {}", model::TagText(channel->tag),
                        model::CommName(sender, channel->comm));
  if (channel->last_send_bytes == kUnknownBytes) {
    return {.process = messages.sender, .detail = detail, .note = "its call site was not kept"};
  }
  return CiteSite(
      job, messages.sender, channel->last_send_site, detail,
      (messages.sent != 1 ? "the last had " : "") + model::SizeText(channel->last_send_bytes));
}

// `pair` is all that one rank has not received from another. Empty unless the queues agree with it.
std::vector<Unreceived> ByQueue(const Situation& situation, std::span<const Unreceived> pair) {
  constexpr size_t kMostTags = 16;
  const ProcessIndex sender = pair[0].sender;
  const ProcessIndex receiver = pair[0].receiver;
  uint64_t rest = 0;
  for (const Unreceived& messages : pair) rest += messages.count;
  std::vector<Unreceived> tagged;
  for (const Queue& queue :
       std::ranges::equal_range(situation.matcher.QueuesTo(receiver), sender, {}, &Queue::sender)) {
    if (!queue.exact || queue.left > rest || tagged.size() == kMostTags) return {};
    if (queue.left == 0) continue;
    rest -= queue.left;
    tagged.push_back(
        {sender, receiver, queue.sent, queue.recent ? 0 : queue.sent->sends, queue.left});
  }
  if (rest != 0) tagged.clear();
  return tagged;
}

}  // namespace

std::vector<Unreceived> FindUnreceived(const Situation& situation) {
  const std::vector<Process>& processes = situation.job.processes;
  const std::vector<std::vector<Flow>> flows = FlowsByReceiver(situation);
  std::vector<Unreceived> found;
  for (ProcessIndex receiver = 0; receiver < processes.size(); ++receiver) {
    if (flows[receiver].empty() || !CountedEveryReceive(processes[receiver])) continue;
    const Receives receives(processes[receiver]);
    for (auto first = flows[receiver].begin(); first != flows[receiver].end();) {
      const auto last = std::find_if(first, flows[receiver].end(), [&](const Flow& flow) {
        return flow.sender != first->sender;
      });
      CompareEnds(processes[first->sender], {first, last}, receiver, receives, found);
      first = last;
    }
  }
  return found;
}

void NameRetiredTags(const Situation& situation, std::vector<Unreceived>& all) {
  std::vector<Unreceived> named;
  for (auto first = all.begin(); first != all.end();) {
    const auto last = std::find_if(first, all.end(), [&](const Unreceived& other) {
      return other.sender != first->sender || other.receiver != first->receiver;
    });
    std::vector<Unreceived> pair;
    if (std::prev(last)->channel == nullptr) pair = ByQueue(situation, {first, last});
    if (pair.empty()) pair.assign(first, last);
    named.insert(named.end(), pair.begin(), pair.end());
    first = last;
  }
  all = std::move(named);
}

BlamedSenders BlameSenders(const model::Job& job, FindingKind kind,
                           const std::vector<Unreceived>& all) {
  BlamedSenders blamed{.finding = {.kind = kind}};
  Finding& finding = blamed.finding;
  for (const Unreceived& messages : all) {
    finding.culprits.push_back(messages.sender);
    finding.evidence.push_back(CiteSender(job, messages));
    blamed.receivers.push_back(messages.receiver);
    blamed.count += messages.count;
  }
  finding.culprits = Distinct(finding.culprits);
  return blamed;
}

}  // namespace uctrace::analysis
