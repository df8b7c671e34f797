// A graph of all-of and any-of waits. It knows nothing of MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace uctrace::analysis {

using Node = uint32_t;
using NodeSet = std::vector<bool>;  // By node.

// A node is released once all, or any one, of the nodes that it needs are.
enum class Gate : uint8_t { kAll, kAny };

// Many waiters can share one node for a group of ranks, which keeps the graph linear in size.
class WaitGraph {
 public:
  // Nodes 0 to count - 1, which nothing releases until they are defined.
  explicit WaitGraph(size_t count) : nodes_(count) {}

  size_t size() const { return nodes_.size(); }
  Node Add(Gate gate, std::vector<Node> needs);
  void Define(Node node, Gate gate, std::vector<Node> needs);

  // The nodes that are never released, if those in `going` go on by themselves.
  NodeSet Stuck(const NodeSet& going) const;

  // Those of `stuck` that are on a cycle which would hold even if all else were released.
  NodeSet Cycles(NodeSet stuck) const;

  // `from`, and all that they need, directly or not, without leaving `within`.
  NodeSet Needed(const std::vector<Node>& from, const NodeSet& within) const;

 private:
  struct Entry {
    Gate gate = Gate::kAny;
    std::vector<Node> needs;
  };

  // Counts a need only while it is stuck and in the same part as the node that has it.
  bool Release(NodeSet& stuck, const std::vector<uint32_t>& parts) const;
  std::vector<uint32_t> StronglyConnectedParts(const NodeSet& within) const;

  std::vector<Entry> nodes_;
};

}  // namespace uctrace::analysis
