#include "analysis/link/exchanges.h"

#include <algorithm>
#include <optional>

namespace uctrace::analysis {
namespace {

bool CountsEveryMessage(const model::Process& process) {
  const model::Losses& losses = process.losses;
  return losses.malformed == 0 && losses[Drop::kChannels] == 0 && losses[Drop::kThreads] == 0 &&
         losses[Drop::kChannelComms] == 0 && losses[Drop::kCommunicators] == 0;
}

// Over all tags. None if it is in doubt, or the messages have no one order.
std::optional<uint64_t> CountWith(const model::Process& process, uint32_t comm, int32_t peer,
                                  uint64_t model::Channel::*count) {
  uint64_t sum = 0;
  for (const model::Channel& row :
       std::ranges::equal_range(process.channels, std::pair(comm, peer), {},
                                [](const auto& one) { return std::pair(one.comm, one.peer); })) {
    if (row.uncertain || row.several_threads) return std::nullopt;
    sum += row.*count;
  }
  return sum;
}

}  // namespace

// If all that was sent has been received, both ends count the same messages from the last back.
std::vector<ExchangePair> PairExchanges(const model::Job& job, const Roster& roster,
                                        const CommIndex& comms) {
  std::vector<ExchangePair> pairs;
  for (const ProcessIndex from : roster.members()) {
    const model::Process& sender = job.processes[from];
    if (roster.Find(sender.rank) != from || !CountsEveryMessage(sender)) continue;
    for (const model::Exchange& send : sender.exchanges) {
      const std::optional<ProcessIndex> to = roster.Find(send.peer);
      if (send.role != ExchangeRole::kSend || !to) continue;
      const model::Process& receiver = job.processes[*to];
      const model::Comm* comm = comms.Translate(from, send.comm, *to);
      if (comm == nullptr || !CountsEveryMessage(receiver)) continue;
      const auto key =
          std::tuple(ExchangeRole::kReceive, comm->comm, sender.rank, send.tag, send.number);
      const auto receive =
          std::ranges::lower_bound(receiver.exchanges, key, {}, &model::Exchange::Key);
      if (receive == receiver.exchanges.end() || receive->Key() != key) continue;
      const auto sent = CountWith(sender, send.comm, send.peer, &model::Channel::sends);
      if (sent && sent == CountWith(receiver, comm->comm, sender.rank, &model::Channel::received))
        pairs.push_back({from, *to, &send, &*receive});
    }
  }
  return pairs;
}

}  // namespace uctrace::analysis
