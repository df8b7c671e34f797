#include "analysis/clocks/message_pairs.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analysis/link/messages.h"
#include "analysis/state/operation.h"
#include "analysis/state/receive_counts.h"
#include "analysis/totals/timeline.h"
#include "model/bounds.h"

namespace uctrace::analysis {
namespace {

using model::Channel;
using model::Event;
using model::Process;
using model::TimeNs;

bool CountsAllSends(const Process& process) {
  return process.losses[Drop::kChannels] == 0 && process.losses[Drop::kThreads] == 0 &&
         process.losses.malformed == 0;
}

int64_t BoundedCount(uint64_t count) { return BoundedNs(count); }

int64_t Total(const Process& process, uint32_t comm, int32_t peer, int32_t tag,
              uint64_t Channel::*count) {
  if (tag != kMergedTags) {
    const Channel* row = FindChannel(process, comm, peer, tag);
    return row != nullptr ? BoundedCount(row->*count) : 0;
  }
  uint64_t sum = 0;
  for (const Channel& row : process.channels) sum += row.peer == peer ? row.*count : 0;
  return BoundedCount(sum);
}

// No drift between the two could make `slow` the tighter bound.
bool Implies(const MessagePair& quick, const MessagePair& slow) {
  const auto sent = static_cast<double>(slow.sent.time - quick.sent.time);
  const auto received = static_cast<double>(slow.received.time - quick.received.time);
  return received - sent >= kMostDrift * (std::abs(sent) + std::abs(received));
}

void AddUnlessImplied(const MessagePair& pair, size_t first,
                      std::vector<MessagePair>& message_pairs) {
  if (message_pairs.size() > first && Implies(message_pairs.back(), pair)) return;
  while (message_pairs.size() > first && Implies(pair, message_pairs.back()))
    message_pairs.pop_back();
  message_pairs.push_back(pair);
}

}  // namespace

MessagePairFinder::MessagePairFinder(const model::Job& job, const Roster& roster,
                                     const CommIndex& comms, std::span<const HostIndex> hosts)
    : job_(job), roster_(roster), comms_(comms), hosts_(hosts) {
  for (const ProcessIndex index : roster.members()) AddNewestSends(index);
}

std::optional<MessagePairFinder::Route> MessagePairFinder::RouteOf(ProcessIndex index, bool sends,
                                                                   uint32_t comm, int32_t peer,
                                                                   int32_t tag) const {
  const std::optional<ProcessIndex> other = roster_.Find(peer);
  if (!other || hosts_[*other] == hosts_[index] || tag < 0 ||
      roster_.Find(job_.processes[index].rank) != index) {
    return std::nullopt;
  }
  const ProcessIndex sender = sends ? index : *other;
  const ProcessIndex receiver = sends ? *other : index;
  if (!CountsAllSends(job_.processes[sender])) return std::nullopt;
  if (HasLostTags(job_.processes[sender]) || HasLostTags(job_.processes[receiver])) {
    // Calls on a communicator that was never seen made have no peer to be counted under.
    if (job_.processes[sender].losses[Drop::kCommunicators] > 0) return std::nullopt;
    return Route{sender, receiver, kNoComm, kMergedTags};
  }
  const model::Comm* theirs = comms_.Translate(index, comm, *other);
  if (theirs == nullptr) return std::nullopt;
  return Route{sender, receiver, sends ? theirs->comm : comm, tag};
}

// `comm` is the sender's number.
int64_t MessagePairFinder::Sent(const Route& route, uint32_t comm) const {
  const auto& [sender, receiver, their_comm, tag] = route;
  return Total(job_.processes[sender], comm, job_.processes[receiver].rank, tag, &Channel::sends);
}

int64_t MessagePairFinder::Received(const Route& route) const {
  const auto& [sender, receiver, comm, tag] = route;
  return Total(job_.processes[receiver], comm, job_.processes[sender].rank, tag,
               &Channel::received);
}

// The tables hold the time of a thread's last call, and of each request that is still open.
void MessagePairFinder::AddNewestSends(ProcessIndex index) {
  const Process& process = job_.processes[index];
  const auto is_of_mpi = [](const model::Failure& one) { return one.layer == Layer::kMpi; };
  if (std::ranges::any_of(process.failures, is_of_mpi)) return;  // Failed sends are taken back.
  const auto add = [&](const Operation& send) {
    const std::optional<Route> route = RouteOf(index, true, send.comm, send.peer, send.tag);
    if (!route || send.time == 0) return;
    const Channel* row = FindChannel(process, send.comm, send.peer, send.tag);
    const bool numbered =
        send.number != 0 && row != nullptr && !row->several_threads && get<3>(*route) == send.tag;
    routes_[*route].sends.push_back(
        {numbered ? BoundedCount(send.number) : Sent(*route, send.comm), send.time});
  };
  for (const model::Thread& thread : process.threads) {
    if (thread.call && BeginsASend(process.op(thread.call->op), *thread.call)) {
      add(OperationOf(process, *thread.call));
    }
  }
  for (const model::Request& request : process.requests) {
    const model::Op& op = process.op(request.op);
    if (request.active && !request.cancelled && op.kind == OpKind::kSend) {
      add(OperationOf(process, request));
    }
  }
}

// Counted back from the total, which is never older than the rings.
void MessagePairFinder::AddSends(ProcessIndex index, const Process& process) {
  std::map<Route, int64_t> numbers;
  for (const Event& event : process.events | std::views::reverse) {
    const model::Op& op = process.op(event.op);
    const bool cancelled = op.kind == OpKind::kSend && event.Has(kFlagCancelled);
    // One that an error handler left has been taken back.
    const bool left = event.Has(kFlagUnfinished) && process.failure_count > 0;
    if (!cancelled && (left || !BeginsASend(op, event))) continue;
    const std::optional<Route> route = RouteOf(index, true, event.comm, event.peer, event.tag);
    if (!route) continue;
    const auto [number, fresh] = numbers.try_emplace(*route);
    if (fresh) number->second = Sent(*route, event.comm);
    if (cancelled) {
      ++number->second;
    } else {
      routes_[*route].sends.push_back({number->second--, event.time});
    }
  }
}

void MessagePairFinder::AddReceipts(ProcessIndex index, const Process& process) {
  const std::optional<int64_t> unrecorded = ReceiveCounts(process).Unrecorded();
  const TimeNs whole_since = WholeSince(process).value_or(0);
  // Messages go to receives in the order of their posting, which only one thread's calls have.
  const bool ordered = process.thread_level < ThreadLevel::kSerialized;
  std::optional<uint32_t> some_call;
  std::map<Route, std::vector<std::pair<int32_t, TimeNs>>> found;  // Posting and end.
  for (const Event& event : process.events) {
    if (!EndsAReceive(process.op(event.op), event)) continue;
    const std::optional<Route> route = RouteOf(index, false, event.comm, event.peer, event.tag);
    TimeNs end = event.time + event.duration;
    if (!route || (unrecorded && end < whole_since)) continue;
    // An untimed receive may have waited for another thread to fetch its message.
    if (event.Has(kFlagUntimed) && process.op(event.op).kind == OpKind::kReceive &&
        process.thread_level == ThreadLevel::kMultiple) {
      end = std::max(end, process.dump.time);
    }
    if (!some_call) some_call = event.call;
    const bool by_posting = ordered && get<3>(*route) != kMergedTags;
    found[*route].emplace_back(by_posting ? static_cast<int32_t>(event.call - *some_call) : 0, end);
  }
  for (auto& [route, receipts] : found) {
    std::ranges::sort(receipts);
    const bool counts_back = unrecorded && whole_since != 0;
    int64_t number =
        counts_back ? std::max<int64_t>(Received(route) - *unrecorded - std::ssize(receipts), 0)
                    : 0;
    std::vector<Mark>& marks = routes_[route].receipts;
    for (const auto& [posting, end] : receipts) marks.push_back({++number, end});
  }
}

void MessagePairFinder::AddRings(ProcessIndex index, const Process& process) {
  AddSends(index, process);
  AddReceipts(index, process);
}

std::vector<MessagePair> MessagePairFinder::TakeMessagePairs() {
  std::vector<MessagePair> message_pairs;
  std::map<ProcessIndex, TimeNs> counted_by;
  for (auto& [route, marks] : routes_) {
    const auto& [sender, receiver, comm, tag] = route;
    auto [sends, receipts] = std::move(marks);
    const auto [counted, fresh] = counted_by.try_emplace(receiver);
    if (fresh) counted->second = ReceiveCounts(job_.processes[receiver]).CountedBy();
    if (counted->second != 0) receipts.push_back({Received(route), counted->second});
    std::ranges::sort(sends, std::greater(), &Mark::number);
    std::ranges::sort(receipts, std::greater(), &Mark::number);
    const size_t first = message_pairs.size();
    TimeNs earliest = INT64_MAX;
    auto receipt = receipts.begin();
    for (const Mark& send : sends) {
      for (; receipt != receipts.end() && receipt->number >= send.number; ++receipt) {
        earliest = std::min(earliest, receipt->time);
      }
      if (earliest == INT64_MAX || send.number < 1) continue;
      AddUnlessImplied({{hosts_[sender], send.time}, {hosts_[receiver], earliest}}, first,
                       message_pairs);
    }
  }
  routes_.clear();
  return message_pairs;
}

}  // namespace uctrace::analysis
