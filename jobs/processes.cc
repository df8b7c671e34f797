#include "jobs/processes.h"

#include "jobs/observer.h"

namespace uctrace::jobs {

void FoundProcesses::AskForTotals() {
  live = asked_here ? LiveJobs::FindWithTotals() : LiveJobs();
  if (cluster) live.Add(cluster->ListProcesses(/*with_totals=*/true));
}

std::vector<Host> FoundProcesses::Hosts() const {
  std::vector<Host> hosts;
  for (size_t i = 0; cluster && i < cluster->size(); ++i) hosts.push_back(cluster->node(i).host());
  return hosts;
}

std::vector<model::Problem> FoundProcesses::Problems() const {
  return cluster ? cluster->Problems() : std::vector<model::Problem>();
}

Result<std::vector<LiveProcess>> FoundProcesses::Of(const std::string& job) const {
  if (live.catalog().jobs.empty()) {
    return Error{"no job '" + job + "' runs on " + Where()};
  }
  const Result<const store::JobEntry*> entry = store::FindJob(live.catalog(), job);
  if (!entry) return entry.error();
  return live.ProcessesOf(**entry);
}

std::string NodeOf(const LiveProcess& process) {
  return process.node.empty() ? process.report.process.host : process.node;
}

Result<FoundProcesses> FindProcesses(const NodeOptions& nodes, const std::string& job) {
  FoundProcesses found;
  found.asked_here = !nodes.has_nodes();
  if (found.asked_here) found.live = LiveJobs::Find();
  Result<std::unique_ptr<Cluster>> cluster = Cluster::OpenFor(nodes, job);
  if (!cluster) return cluster.error();
  if (!*cluster) return found;
  found.cluster = std::move(*cluster);
  found.live.Add(found.cluster->ListProcesses());
  if (found.cluster->CountAnswering() > 0 || !found.live.processes().empty()) return found;
  NoteProblems(found.Problems());
  return Error{"no node has answered"};
}

}  // namespace uctrace::jobs
