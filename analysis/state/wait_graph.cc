#include "analysis/state/wait_graph.h"

#include <algorithm>
#include <utility>

namespace uctrace::analysis {

Node WaitGraph::Add(Gate gate, std::vector<Node> needs) {
  nodes_.push_back({gate, std::move(needs)});
  return static_cast<Node>(nodes_.size() - 1);
}

void WaitGraph::Define(Node node, Gate gate, std::vector<Node> needs) {
  nodes_[node] = {gate, std::move(needs)};
}

bool WaitGraph::Release(NodeSet& stuck, const std::vector<uint32_t>& parts) const {
  std::vector<std::vector<Node>> needed_by(size());
  std::vector<size_t> lacking(size());  // How many more of its needs must be released.
  std::vector<Node> released;
  for (Node node = 0; node < size(); ++node) {
    if (!stuck[node]) continue;
    const Entry& entry = nodes_[node];
    size_t open = 0;
    for (const Node need : entry.needs) {
      if (!stuck[need] || parts[need] != parts[node]) continue;
      needed_by[need].push_back(node);
      ++open;
    }
    lacking[node] = entry.gate == Gate::kAll ? open : (open == entry.needs.size() ? 1 : 0);
    if (lacking[node] == 0) released.push_back(node);
  }
  for (size_t next = 0; next < released.size(); ++next) {
    stuck[released[next]] = false;
    for (const Node waiter : needed_by[released[next]]) {
      if (lacking[waiter] == 0) continue;
      if (--lacking[waiter] == 0) released.push_back(waiter);
    }
  }
  return !released.empty();
}

NodeSet WaitGraph::Stuck(const NodeSet& going) const {
  NodeSet stuck = going;
  stuck.resize(size());
  stuck.flip();
  Release(stuck, std::vector<uint32_t>(size()));
  return stuck;
}

// Tarjan's algorithm with a stack of its own, since a chain can be as long as the job is wide.
std::vector<uint32_t> WaitGraph::StronglyConnectedParts(const NodeSet& within) const {
  std::vector<uint32_t> parts(size());
  std::vector<uint32_t> order(size());
  std::vector<uint32_t> lowest(size());
  std::vector<Node> unassigned;
  std::vector<std::pair<Node, size_t>> path;  // With the next need to look at.
  uint32_t visited = 0;
  const auto enter = [&](Node node) {
    order[node] = lowest[node] = ++visited;
    unassigned.push_back(node);
    path.emplace_back(node, 0);
  };
  for (Node start = 0; start < size(); ++start) {
    if (within[start] && order[start] == 0) enter(start);
    while (!path.empty()) {
      const Node node = path.back().first;
      if (path.back().second < nodes_[node].needs.size()) {
        const Node need = nodes_[node].needs[path.back().second++];
        if (!within[need] || parts[need] != 0) continue;
        if (order[need] == 0) enter(need);
        lowest[node] = std::min(lowest[node], order[need]);
        continue;
      }
      path.pop_back();
      if (!path.empty())
        lowest[path.back().first] = std::min(lowest[path.back().first], lowest[node]);
      if (lowest[node] != order[node]) continue;
      for (; parts[node] == 0; unassigned.pop_back()) parts[unassigned.back()] = order[node];
    }
  }
  return parts;
}

NodeSet WaitGraph::Cycles(NodeSet stuck) const {
  // Releasing some of a part can split the rest of it.
  while (Release(stuck, StronglyConnectedParts(stuck))) {
  }
  for (Node node = 0; node < size(); ++node) {
    if (nodes_[node].needs.empty()) stuck[node] = false;
  }
  return stuck;
}

NodeSet WaitGraph::Needed(const std::vector<Node>& from, const NodeSet& within) const {
  NodeSet reached(size());
  std::vector<Node> pending = from;
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (reached[node] || !within[node]) continue;
    reached[node] = true;
    pending.insert(pending.end(), nodes_[node].needs.begin(), nodes_[node].needs.end());
  }
  return reached;
}

}  // namespace uctrace::analysis
