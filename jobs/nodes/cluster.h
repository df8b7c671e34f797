// The nodes that a command asks, and what went wrong on each.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "jobs/local/live_jobs.h"
#include "jobs/nodes/node_client.h"

namespace uctrace::jobs {

class Node {
 public:
  Node(const Access& access, const Host& host, size_t index)
      : host_(host), index_(index), client_(access, host) {}

  const Host& host() const { return host_; }
  size_t index() const { return index_; }
  NodeClient& client() { return client_; }

  // Notes something for the user. The node is still asked.
  void Complain(const std::string& trouble);
  const std::set<std::string>& troubles() const { return troubles_; }

  void GiveUp(const Error& cause);
  bool given_up() const { return given_up_; }
  bool silent() const { return silent_; }

  // What the node watches, with absurd reports left out.
  Result<std::vector<LiveProcess>> ListProcesses(bool with_totals = false);

  // Has the jobs of `processes` dumped, or with `singly` just these. A failed call is a trouble.
  model::Reports Dump(const std::vector<const LiveProcess*>& processes, bool singly);

 private:
  Host host_;
  size_t index_;
  NodeClient client_;
  std::set<std::string> troubles_;
  bool given_up_ = false;
  bool silent_ = false;
};

class Cluster {
 public:
  // The nodes that were named, or else those that Slurm names for `job`. Null if there are none, or
  // if Slurm's cannot be asked, which is noted.
  static Result<std::unique_ptr<Cluster>> OpenFor(const NodeOptions& options,
                                                  const std::string& job);
  Cluster(Access access, const std::vector<Host>& hosts);

  size_t size() const { return nodes_.size(); }
  const Node& node(size_t index) const { return nodes_[index]; }
  size_t CountAnswering() const;

  // Runs `work` for many nodes at once. One for which it fails is given up, and not asked again.
  using Work = std::function<Status(Node&)>;
  void ForEach(size_t most_at_once, const Work& work);
  // Likewise, for calls that move little, and with a progress bar.
  void Ask(const std::string& label, const Work& work);

  // What all nodes watch.
  std::vector<LiveProcess> ListProcesses(bool with_totals = false);
  // As DumpProcesses, for those that are on these nodes. All nodes dump at about the same time.
  model::Reports Dump(const std::vector<LiveProcess>& processes, bool singly);

  // One for each trouble. Its path lists the nodes that have it, and its message begins with them.
  std::vector<model::Problem> Problems() const;

 private:
  Access access_;
  std::deque<Node> nodes_;
};

}  // namespace uctrace::jobs
