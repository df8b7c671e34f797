#include "jobs/nodes/cluster.h"

#include <map>

#include "jobs/observer.h"
#include "os/fd.h"
#include "proto/stored_dump.h"
#include "store/parallel.h"

namespace uctrace::jobs {
namespace {

// Each takes a thread, and one that is down keeps it until the timeout.
constexpr size_t kMostAskedAtOnce = 512;
constexpr size_t kMostTroublesPerNode = 4;

// Its numbers go into the same sums and tables as those of a dump.
bool IsPlausible(const model::Report& report) {
  store::DumpEntry entry = store::EntryOf(report);
  entry.directory = "trace_0/exit_event_0";
  return static_cast<bool>(proto::ToEntry(proto::FromEntry(entry)));
}

template <typename T>
std::vector<T> Joined(std::vector<std::vector<T>> lists) {
  std::vector<T> all;
  for (std::vector<T>& list : lists) std::ranges::move(list, std::back_inserter(all));
  return all;
}

}  // namespace

void Node::Complain(const std::string& trouble) {
  if (troubles_.size() < kMostTroublesPerNode) troubles_.insert(trouble);
}

void Node::GiveUp(const Error& cause) {
  troubles_.insert(cause.message);
  given_up_ = true;
  silent_ = cause.code == ErrorCode::kGone;
}

Result<std::vector<LiveProcess>> Node::ListProcesses(bool with_totals) {
  const Result<model::Reports> reports = client_.ListProcesses(with_totals);
  if (!reports) return reports.error();
  std::vector<LiveProcess> processes;
  for (const model::Report& report : *reports) {
    if (!IsPlausible(report)) {
      Complain("it lists a process with a number that is out of range");
    } else if (!report.readable) {
      Complain("it cannot read a process's record: " + Quoted(report.error));
    } else {
      processes.push_back({.report = report, .node = host_.Text()});
    }
  }
  return processes;
}

model::Reports Node::Dump(const std::vector<const LiveProcess*>& processes, bool singly) {
  std::set<std::pair<std::string, int32_t>> selections;
  for (const LiveProcess* process : processes) {
    selections.emplace(process->report.process.job_key, singly ? process->report.pid : 0);
  }
  model::Reports all;
  for (const auto& [job_key, pid] : selections) {
    model::DumpRequest request;
    if (singly) request.pid = pid;
    if (!singly) request.job_key = job_key;
    const Result<model::Reports> reports = client_.Dump(request);
    if (!reports) {
      Complain("not dumped: " + reports.error().message);
      break;
    }
    std::ranges::copy_if(*reports, std::back_inserter(all), IsPlausible);
  }
  return all;
}

Result<std::unique_ptr<Cluster>> Cluster::OpenFor(const NodeOptions& options,
                                                  const std::string& job) {
  const Result<std::vector<Host>> hosts = options.Hosts(job);
  if (hosts && hosts->empty()) return std::unique_ptr<Cluster>();
  Result<Access> access = hosts ? options.Resolve() : hosts.error();
  if (access) return std::make_unique<Cluster>(std::move(*access), *hosts);
  if (options.has_nodes()) return access.error();
  Note("cannot ask the job's nodes: " + access.error().message);
  return std::unique_ptr<Cluster>();
}

Cluster::Cluster(Access access, const std::vector<Host>& hosts) : access_(std::move(access)) {
  os::RaiseDescriptorLimit();  // Each node keeps a connection.
  std::set<Host> seen;
  for (const Host& host : hosts) {
    if (seen.insert(host).second) nodes_.emplace_back(access_, host, nodes_.size());
  }
}

size_t Cluster::CountAnswering() const {
  return nodes_.size() - std::ranges::count_if(nodes_, &Node::given_up);
}

void Cluster::ForEach(size_t most_at_once, const Work& work) {
  store::ForEachOnThreads(nodes_.size(), std::min(nodes_.size(), most_at_once), [&](size_t index) {
    Node& node = nodes_[index];
    if (node.given_up()) return;
    if (const Status done = work(node); !done) node.GiveUp(done.error());
  });
}

void Cluster::Ask(const std::string& label, const Work& work) {
  const auto progress = BeginProgress(label, CountAnswering(), Progress::Unit::kNodes);
  ForEach(kMostAskedAtOnce, [&](Node& node) {
    Status done = work(node);
    progress->Advance(1);
    return done;
  });
}

std::vector<LiveProcess> Cluster::ListProcesses(bool with_totals) {
  std::vector<std::vector<LiveProcess>> lists(size());
  Ask("Asking", [&](Node& node) -> Status {
    Result<std::vector<LiveProcess>> processes = node.ListProcesses(with_totals);
    if (!processes) return processes.error();
    lists[node.index()] = std::move(*processes);
    return Ok{};
  });
  return Joined(std::move(lists));
}

model::Reports Cluster::Dump(const std::vector<LiveProcess>& processes, bool singly) {
  if (processes.empty()) return {};
  std::map<std::string, std::vector<const LiveProcess*>> by_node;
  for (const LiveProcess& process : processes) by_node[process.node].push_back(&process);
  std::vector<model::Reports> lists(size());
  Ask("Dumping", [&](Node& node) {
    if (const auto own = by_node.find(node.host().Text()); own != by_node.end()) {
      lists[node.index()] = node.Dump(own->second, singly);
    }
    return Ok{};
  });
  return Joined(std::move(lists));
}

std::vector<model::Problem> Cluster::Problems() const {
  // First those that cost a whole node, as only the first few may be shown.
  std::map<std::pair<bool, std::string>, std::vector<Host>> groups;
  for (const Node& node : nodes_) {
    for (const std::string& trouble : node.troubles()) {
      groups[{!node.given_up(), trouble}].push_back(node.host());
    }
  }
  std::vector<model::Problem> problems;
  for (const auto& [key, hosts] : groups) {
    const std::string names = FoldHosts(hosts);
    problems.push_back({names, names + ": " + key.second});
  }
  return problems;
}

}  // namespace uctrace::jobs
