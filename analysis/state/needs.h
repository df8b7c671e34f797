// Whom one operation waits for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/state/epochs.h"
#include "analysis/state/group_nodes.h"
#include "analysis/state/message_matcher.h"

namespace uctrace::analysis {

enum class Certainty : uint8_t {
  kMet,       // Nothing that the tables show holds it up.
  kDoubtful,  // As kPossible, but it may also be a transfer that is merely slow.
  kPossible,  // If it is unfinished, then it is for want of `node`.
  kLasting,   // It needs `node`, as the length of the wait shows.
  kProven,    // By the rules of MPI it cannot have finished without `node`.
};

struct Need {
  Operation operation;
  Certainty certainty = Certainty::kMet;
  Node node = 0;
  std::string whom;        // "rank 3", "any rank"
  bool unmatched = false;  // A message that has not met its match.
};

class NeedFinder {
 public:
  NeedFinder(const model::Job& job, const Roster& roster, const CommIndex& comms,
             const MessageMatcher& matcher, const std::vector<Activity>& activities,
             WaitGraph& graph);

  Need NeedOf(ProcessIndex process, const Operation& operation);

 private:
  Need OfMessage(ProcessIndex process, const Operation& message);
  Need OfCollective(ProcessIndex process, const Operation& call);
  Need OfEpoch(const Operation& call, const Partners& partners);
  Need OfOther(ProcessIndex process, const Operation& call);
  Need OfProgress(const Operation& operation, Certainty certainty) const;
  Node PeerNode(ProcessIndex process, const Operation& message);

  const model::Job& job_;
  const Roster& roster_;
  const CommIndex& comms_;
  const MessageMatcher& matcher_;
  const std::vector<Activity>& activities_;
  WaitGraph& graph_;
  GroupNodes groups_;
  Epochs epochs_;
  Node unknown_;  // Ranks of which there is no record. They may release anyone.
};

}  // namespace uctrace::analysis
