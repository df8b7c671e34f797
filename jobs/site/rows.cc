#include "jobs/site/rows.h"

#include <algorithm>

#include "analysis/caveats.h"
#include "config/variables.h"
#include "jobs/nodes/host_list.h"
#include "model/facts.h"
#include "store/catalog/job_summary.h"

namespace uctrace::jobs {

std::vector<std::string> HostsIn(const std::string& list) {
  if (list.empty()) return {};
  if (list.find_first_of(",[") == std::string::npos) return {list};
  const Result<std::vector<Host>> hosts = ParseHostList(list);
  if (!hosts) return {list};
  std::vector<std::string> names;
  names.reserve(hosts->size());
  for (const Host& host : *hosts) names.push_back(host.name);
  return names;
}

std::string HostListOf(const std::set<std::string>& hosts) {
  std::vector<Host> all;
  all.reserve(hosts.size());
  for (const std::string& name : hosts) all.push_back({name});
  return hosts.size() == 1 ? *hosts.begin() : FoldHosts(all);
}

model::JobRow JobRowOf(const store::JobEntry& entry) {
  model::JobRow row = store::RowOf(entry);
  std::set<std::string> hosts;
  for (const store::DumpEntry& dump : entry.dumps) hosts.insert(dump.host);
  row.hosts = HostListOf(hosts);
  return row;
}

model::JobRow JobRowOf(const store::JobEntry& entry, const model::Job& job,
                       const analysis::Diagnosis& diagnosis) {
  const analysis::Finding& verdict = diagnosis.verdict;
  model::JobRow row = JobRowOf(entry);
  std::set<std::string> hosts(verdict.silent_hosts.begin(), verdict.silent_hosts.end());
  for (const analysis::ProcessIndex index : verdict.culprits)
    hosts.emplace(job.processes[index].Fact(fact::kHost));
  row.culprit_hosts = HostListOf(hosts);
  std::set<int32_t> ranks;
  for (const model::Process& process : job.processes) {
    hosts.emplace(process.Fact(fact::kHost));
    if (process.rank >= 0) ranks.insert(process.rank);
    row.cores_per_rank = std::max(row.cores_per_rank, config::CoresOf(process));
  }
  row.hosts = HostListOf(hosts);
  row.ranks = static_cast<int32_t>(ranks.size());
  row.whole = analysis::MissingRanks(job).empty();
  row.failed = diagnosis.failed;
  row.verdict = Name(verdict.kind);
  if (!row.failed) return row;
  row.headline = verdict.summary;
  const auto cited = std::ranges::find_if(verdict.evidence, [&](const analysis::Evidence& one) {
    return !one.site.empty() && std::ranges::binary_search(verdict.culprits, one.process);
  });
  if (cited != verdict.evidence.end()) row.site = cited->site;
  return row;
}

model::JobRow JudgedRowOf(const store::JobEntry& entry) {
  model::JobRow row = JobRowOf(entry);
  if (row.running || (!row.failed && !row.verdict.empty())) return row;
  const Result<model::Job> job = store::LoadJob(entry, {.earlier = true, .all_modules = false});
  return job ? JobRowOf(entry, *job, analysis::Diagnose(*job)) : row;
}

}  // namespace uctrace::jobs
