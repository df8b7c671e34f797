// Nodes of the wait graph that stand for several members of a communicator.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/state/activity.h"
#include "analysis/state/comms.h"
#include "analysis/state/wait_graph.h"

namespace uctrace::analysis {

// The members that have not entered a collective.
struct Laggards {
  Node all = 0;
  Node any = 0;
  std::string name;  // "ranks 0-1"
};

// Each is made once, when it is first asked for. A process's node is its index.
class GroupNodes {
 public:
  GroupNodes(const model::Job& job, const std::vector<Activity>& activities, WaitGraph& graph)
      : job_(job), activities_(activities), graph_(graph) {}

  // Any member that can send to the holder of `own`: on an intercommunicator, the other group.
  Node AnySender(const CommGroup& group, const model::Comm& own);
  Node AnyMember(const CommGroup& group);

  // Any member that has long been outside MPI. Empty if none has.
  std::optional<Node> AnyAbsentee(const CommGroup& group);

  // Any member that holds a lock, on whichever window. Empty if none does.
  std::optional<Node> AnyLockHolder(const CommGroup& group);

  // Null if all members whose count is known have entered it.
  const Laggards* NotIn(const CommGroup& group, uint64_t number);

 private:
  template <typename Fits>
  std::optional<Node> AnyOf(const CommGroup& group, int64_t key, const Fits& fits);

  const model::Job& job_;
  const std::vector<Activity>& activities_;
  WaitGraph& graph_;
  std::map<std::pair<const CommGroup*, int64_t>, std::optional<Node>> any_;
  // By the most collectives that one of them has entered.
  std::map<const CommGroup*, std::map<uint64_t, Laggards>> laggards_;
};

}  // namespace uctrace::analysis
