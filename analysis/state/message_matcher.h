// Which pending sends and receives have met their match, from the counts on both ends of a channel.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/state/comms.h"
#include "analysis/state/operation.h"
#include "analysis/state/roster.h"
#include "analysis/state/unreceived_tags.h"

namespace uctrace::analysis {

enum class Match : uint8_t { kMatched, kUnmatched, kUnsure };

// The messages of one channel that the receiver has not been told of.
struct Queue {
  ProcessIndex sender = 0;
  const model::Channel* sent = nullptr;  // The sender's row.
  uint32_t comm = kNoComm;               // The receiver's number.
  uint64_t length = 0;
  uint64_t left = 0;    // Those that no pending receive has taken.
  bool merged = false;  // It stands for all tags, and `sent` is the row with the largest message.
  bool exact = true;    // Else `left` is a guess.
  bool recent = false;  // `sent` may lack older messages of its tag.
};

class MessageMatcher {
 public:
  MessageMatcher(const model::Job& job, const Roster& roster, const CommIndex& comms);

  // `operation` is a send, receive or probe that `process` has under way.
  Match MatchOf(ProcessIndex process, const Operation& operation) const;

  // Those that are not empty, ordered by sender.
  const std::vector<Queue>& QueuesTo(ProcessIndex receiver) const;

 private:
  using Pattern = std::tuple<uint32_t, int32_t, int32_t>;  // Communicator, source and tag.

  struct Candidates {
    std::vector<size_t> queues;
    size_t next = 0;  // Those before it have nothing left.
  };

  struct MatchQueues {
    std::vector<Queue> queues;
    std::map<Pattern, Candidates> patterns;
    std::unordered_map<const void*, Match> receives;
    std::set<int32_t> blind;  // Senders whose messages were counted without their communicator.
  };

  void Post(ProcessIndex sender);
  std::vector<Queue> QueuesBetween(const ChannelEnd& sent, const ChannelEnd& received, Queue queue);
  void Deliver(ProcessIndex receiver, MatchQueues& box) const;
  const MatchQueues& BoxOf(ProcessIndex receiver) const;
  bool IsInSight(ProcessIndex receiver, uint32_t comm, int32_t source) const;
  Match MatchOfSend(ProcessIndex sender, const Operation& send) const;
  Match MatchOfProbe(ProcessIndex receiver, const Operation& probe) const;

  const model::Job& job_;
  const Roster& roster_;
  const CommIndex& comms_;
  std::unordered_map<ProcessIndex, MatchQueues> boxes_;  // Only those with something in them.
  bool some_are_blind_ = false;
  std::deque<model::Channel> retired_;  // Stand-ins for the rows of retired tags.
};

// A process's receives that are under way, in the order of their posting.
std::vector<Operation> PendingReceives(const model::Process& process);

}  // namespace uctrace::analysis
