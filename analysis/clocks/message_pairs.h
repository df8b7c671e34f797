// Messages between hosts, paired by counting: whoever has received n messages on a channel did so
// after the n-th was sent. That holds with wildcards and threads too. It still holds if a send is
// given too high a number or a receive too low a one, which is how every doubt is resolved.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "analysis/clocks/causality.h"
#include "analysis/state/comms.h"

namespace uctrace::analysis {

class MessagePairFinder {
 public:
  // Reads the tables. `hosts` is by process.
  MessagePairFinder(const model::Job& job, const Roster& roster, const CommIndex& comms,
                    std::span<const HostIndex> hosts);

  // `process` is the job's process `index`, loaded with its events.
  void AddRings(ProcessIndex index, const model::Process& process);

  // Without those that a quicker one nearby implies.
  std::vector<MessagePair> TakeMessagePairs();

 private:
  // Sender, receiver, the receiver's number for the communicator, and tag. Between processes that
  // have lost count of tags, it is one for all: kNoComm and kMergedTags.
  using Route = std::tuple<ProcessIndex, ProcessIndex, uint32_t, int32_t>;

  struct Mark {
    int64_t number = 0;  // On its route, from 1.
    model::TimeNs time = 0;
  };

  struct Marks {
    std::vector<Mark> sends;
    std::vector<Mark> receipts;
  };

  // Empty within a host, and where the counts of the two ends cannot be compared.
  std::optional<Route> RouteOf(ProcessIndex index, bool sends, uint32_t comm, int32_t peer,
                               int32_t tag) const;
  int64_t Sent(const Route& route, uint32_t comm) const;
  int64_t Received(const Route& route) const;
  void AddNewestSends(ProcessIndex index);
  void AddSends(ProcessIndex index, const model::Process& process);
  void AddReceipts(ProcessIndex index, const model::Process& process);

  const model::Job& job_;
  const Roster& roster_;
  const CommIndex& comms_;
  std::span<const HostIndex> hosts_;
  std::map<Route, Marks> routes_;
};

}  // namespace uctrace::analysis
