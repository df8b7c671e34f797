// The processes that `ps`, `top` and `dump` are about, on this node or on others.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "jobs/nodes/cluster.h"

namespace uctrace::jobs {

struct FoundProcesses {
  LiveJobs live;
  std::unique_ptr<Cluster> cluster;  // Null if only this node was asked.
  bool asked_here = false;

  // Asks the same daemons again about the processes that they watch, with Report::totals.
  void AskForTotals();

  std::string Where() const { return cluster ? "the nodes that answered" : "this node"; }
  std::vector<Host> Hosts() const;  // Of the cluster.
  std::vector<model::Problem> Problems() const;
  // Those of one job.
  Result<std::vector<LiveProcess>> Of(const std::string& job) const;
};

// As the user named it, else as it calls itself.
std::string NodeOf(const LiveProcess& process);

// On the nodes of --nodes; else on this node, and on those that Slurm names for `job`.
Result<FoundProcesses> FindProcesses(const NodeOptions& nodes, const std::string& job);

}  // namespace uctrace::jobs
