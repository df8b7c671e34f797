#include "analysis/state/message_matcher.h"

#include <algorithm>
#include <span>

namespace uctrace::analysis {
namespace {

using model::Channel;
using model::Process;
using Channels = std::span<const Channel>;

// The rows of all tags. One that merges tags sorts first.
Channels ChannelsWith(const Process& process, uint32_t comm, int32_t peer) {
  return std::ranges::equal_range(process.channels, std::pair(comm, peer), {},
                                  [](const Channel& row) { return std::pair(row.comm, row.peer); });
}

const Channel* WithTag(Channels rows, int32_t tag) {
  const auto found = std::ranges::lower_bound(rows, tag, {}, &Channel::tag);
  return found != rows.end() && found->tag == tag ? &*found : nullptr;
}

uint64_t Sum(Channels rows, uint64_t Channel::*field) {
  uint64_t sum = 0;
  for (const Channel& row : rows) sum += row.*field;
  return sum;
}

// The communicators on which receives that are not in the tables may have taken messages.
std::set<uint32_t> DoubtfulComms(const Process& process) {
  std::set<uint32_t> comms;
  for (const Channel& row : process.channels) {
    if (row.uncertain || process.losses[Drop::kRequests] > 0) comms.insert(row.comm);
  }
  for (const model::Request& request : process.requests) {
    if (request.active && request.cancelled) comms.insert(request.comm);
  }
  return comms;
}

}  // namespace

std::vector<Operation> PendingReceives(const Process& process) {
  std::vector<Operation> receives;
  const auto add = [&](const Operation& operation) {
    const model::Op& op = process.op(operation.op);
    if (operation.kind == OpKind::kReceive && op.layer == Layer::kMpi && !op.Has(kTraitMatched) &&
        operation.peer != kNullPeer) {
      receives.push_back(operation);
    }
  };
  for (const model::Request& request : process.requests) {
    if (request.active && !request.cancelled) add(OperationOf(process, request));
  }
  for (const model::Thread& thread : process.threads) {
    if (!thread.inside || !thread.call) continue;
    const model::Op& op = process.op(thread.call->op);
    if (op.Has(kTraitNonblocking) || op.Has(kTraitPersistent)) continue;
    add(OperationOf(process, thread.receive ? *thread.receive : *thread.call));
  }
  std::ranges::stable_sort(receives, {},
                           [](const Operation& one) { return std::pair(one.time, one.number); });
  return receives;
}

MessageMatcher::MessageMatcher(const model::Job& job, const Roster& roster, const CommIndex& comms)
    : job_(job), roster_(roster), comms_(comms) {
  for (const ProcessIndex sender : roster.members()) Post(sender);
  for (auto& [receiver, box] : boxes_) Deliver(receiver, box);
}

std::vector<Queue> MessageMatcher::QueuesBetween(const ChannelEnd& sent, const ChannelEnd& received,
                                                 Queue queue) {
  std::vector<Queue> queues;
  const auto add = [&](const Channel& row, uint64_t sends, uint64_t receives) {
    queue.sent = &row;
    queue.left = queue.length = sends - receives;
    if (sends > receives) queues.push_back(queue);
  };
  if (WithTag(sent.rows, kMergedTags) == nullptr &&
      WithTag(received.rows, kMergedTags) == nullptr) {
    for (const Channel& row : sent.rows) {
      const Channel* other = WithTag(received.rows, row.tag);
      add(row, row.sends, other != nullptr ? other->received : 0);
    }
  } else if (const auto tags = UnreceivedTags(sent, received)) {
    queue.recent = true;
    for (const auto& [tag, count] : *tags) {
      const Channel* row = WithTag(sent.rows, tag);
      const Channel stand_in{.comm = sent.comm,
                             .peer = sent.peer,
                             .tag = tag,
                             .sends = count,
                             .last_send_bytes = kUnknownBytes};
      add(row != nullptr && row->sends > 0 ? *row : retired_.emplace_back(stand_in), count, 0);
    }
  } else {
    queue.merged = true;
    add(*std::ranges::max_element(sent.rows, {}, &Channel::largest_send_bytes),
        Sum(sent.rows, &Channel::sends), Sum(received.rows, &Channel::received));
  }
  return queues;
}

void MessageMatcher::Post(ProcessIndex sender) {
  const Process& process = job_.processes[sender];
  some_are_blind_ |= process.losses[Drop::kChannels] > 0;
  for (size_t next = 0; next < process.channels.size();) {
    const Channel& first = process.channels[next];
    const Channels sent = ChannelsWith(process, first.comm, first.peer);
    next += std::max<size_t>(sent.size(), 1);
    const std::optional<ProcessIndex> peer = roster_.Find(first.peer);
    if (!peer) continue;
    if (first.comm == kNoComm) {
      if (Sum(sent, &Channel::sends) > 0) boxes_[*peer].blind.insert(process.rank);
      if (Sum(sent, &Channel::received) > 0) boxes_[sender].blind.insert(first.peer);
    } else if (const model::Comm* comm = comms_.Translate(sender, first.comm, *peer)) {
      const Process& receiver = job_.processes[*peer];
      const ChannelEnd received{receiver, comm->comm, process.rank,
                                ChannelsWith(receiver, comm->comm, process.rank)};
      for (const Queue& queue : QueuesBetween({process, first.comm, first.peer, sent}, received,
                                              {.sender = sender, .comm = comm->comm})) {
        boxes_[*peer].queues.push_back(queue);
      }
    }
  }
}

// Gives each pending receive, in its turn, a message that fits it.
void MessageMatcher::Deliver(ProcessIndex receiver, MatchQueues& box) const {
  const Process& process = job_.processes[receiver];
  const std::set<uint32_t> doubtful = DoubtfulComms(process);
  std::set<uint32_t> contested;  // There, who got which message depends on the order of arrival.
  for (size_t i = 0; i < box.queues.size(); ++i) {
    Queue& queue = box.queues[i];
    const int32_t tag = queue.merged ? kMergedTags : queue.sent->tag;
    for (const int32_t source : {job_.processes[queue.sender].rank, kAnyPeer}) {
      box.patterns[{queue.comm, source, tag}].queues.push_back(i);
      box.patterns[{queue.comm, source, kAnyTag}].queues.push_back(i);
    }
    queue.exact = !queue.merged && !doubtful.contains(queue.comm);
  }

  const std::vector<Operation> receives = PendingReceives(process);
  std::map<uint32_t, std::set<const Candidates*>> wanted;
  for (const Operation& receive : receives) {
    const auto found = box.patterns.find({receive.comm, receive.peer, receive.tag});
    if (found != box.patterns.end()) wanted[receive.comm].insert(&found->second);
  }
  for (const auto& [comm, patterns] : wanted) {
    const auto has_a_choice = [](const Candidates* one) { return one->queues.size() > 1; };
    if (patterns.size() > 1 && std::ranges::any_of(patterns, has_a_choice)) contested.insert(comm);
  }

  for (const Operation& receive : receives) {
    const auto found = box.patterns.find({receive.comm, receive.peer, receive.tag});
    Match match = Match::kUnmatched;
    if (found != box.patterns.end()) {
      auto& [queues, next] = found->second;
      while (next < queues.size() && box.queues[queues[next]].left == 0) ++next;
      if (next < queues.size()) {
        Queue& queue = box.queues[queues[next]];
        --queue.left;
        match = queue.exact ? Match::kMatched : Match::kUnsure;
      }
      if (contested.contains(receive.comm)) match = Match::kUnsure;
    }
    if (box.patterns.contains({receive.comm, receive.peer, kMergedTags})) match = Match::kUnsure;
    box.receives[receive.source] = match;
  }

  for (const auto& [comm, patterns] : wanted) {
    for (const Candidates* pattern : patterns) {
      const bool chose = pattern->queues.size() > 1 && box.queues[pattern->queues.back()].left > 0;
      if (!chose && !contested.contains(comm)) continue;
      for (const size_t queue : pattern->queues) box.queues[queue].exact = false;
    }
  }
}

const MessageMatcher::MatchQueues& MessageMatcher::BoxOf(ProcessIndex receiver) const {
  static const MatchQueues kEmpty;
  const auto found = boxes_.find(receiver);
  return found == boxes_.end() ? kEmpty : found->second;
}

const std::vector<Queue>& MessageMatcher::QueuesTo(ProcessIndex receiver) const {
  return BoxOf(receiver).queues;
}

// Whether all messages from this source would show in the receiver's queues.
bool MessageMatcher::IsInSight(ProcessIndex receiver, uint32_t comm, int32_t source) const {
  if (some_are_blind_) return false;
  const std::set<int32_t>& blind = BoxOf(receiver).blind;
  if (source == kAnyPeer) {
    const CommGroup* group = comms_.GroupOf(receiver, comm);
    return blind.empty() && group != nullptr && IsComplete(*group);
  }
  const std::optional<ProcessIndex> sender = roster_.Find(source);
  return sender && !blind.contains(source) && comms_.Translate(receiver, comm, *sender) != nullptr;
}

Match MessageMatcher::MatchOfSend(ProcessIndex sender, const Operation& send) const {
  const Process& process = job_.processes[sender];
  const std::optional<ProcessIndex> receiver = roster_.Find(send.peer);
  const model::Comm* comm = receiver ? comms_.Translate(sender, send.comm, *receiver) : nullptr;
  if (comm == nullptr || !IsInSight(*receiver, comm->comm, process.rank)) return Match::kUnsure;
  const MatchQueues& box = BoxOf(*receiver);
  if (box.patterns.contains({comm->comm, process.rank, kMergedTags})) return Match::kUnsure;
  const auto found = box.patterns.find({comm->comm, process.rank, send.tag});
  if (found == box.patterns.end()) return Match::kMatched;
  const Queue& queue = box.queues[found->second.queues.front()];
  if (!queue.exact) return Match::kUnsure;
  if (queue.left == 0) return Match::kMatched;
  if (queue.recent) {  // The send's number may be that of a retired row.
    const bool is_among =
        send.number == 0 || std::max(send.number, queue.length) >= queue.sent->sends;
    return queue.left == queue.length && is_among ? Match::kUnmatched : Match::kUnsure;
  }
  if (queue.sent->several_threads) return Match::kUnsure;
  // Messages of one channel do not overtake each other.
  const bool among_the_last = send.number == 0 || send.number > queue.sent->sends - queue.left;
  return among_the_last ? Match::kUnmatched : Match::kMatched;
}

Match MessageMatcher::MatchOfProbe(ProcessIndex receiver, const Operation& probe) const {
  const MatchQueues& box = BoxOf(receiver);
  if (box.patterns.contains({probe.comm, probe.peer, kMergedTags})) return Match::kUnsure;
  const auto found = box.patterns.find({probe.comm, probe.peer, probe.tag});
  if (found == box.patterns.end()) return Match::kUnmatched;
  Match match = Match::kUnmatched;
  for (const size_t index : found->second.queues) {
    const Queue& queue = box.queues[index];
    if (queue.exact && queue.left > 0) return Match::kMatched;
    if (!queue.exact) match = Match::kUnsure;
  }
  return match;
}

Match MessageMatcher::MatchOf(ProcessIndex process, const Operation& operation) const {
  if (operation.kind == OpKind::kSend) return MatchOfSend(process, operation);
  if (!IsInSight(process, operation.comm, operation.peer)) return Match::kUnsure;
  if (operation.kind == OpKind::kProbe) return MatchOfProbe(process, operation);
  const auto& receives = BoxOf(process).receives;
  const auto found = receives.find(operation.source);
  return found == receives.end() ? Match::kUnmatched : found->second;
}

}  // namespace uctrace::analysis
