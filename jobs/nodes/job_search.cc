#include "jobs/nodes/job_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "jobs/observer.h"
#include "proto/stored_dump.h"
#include "store/catalog/job_ids.h"

namespace uctrace::jobs {
namespace {

constexpr size_t kLongestDumpId = 512;
constexpr size_t kLongestDirectoryName = 128;

// A suffix depends on which other jobs are known, and so a node may give another.
std::string WithoutSuffix(const std::string& id) { return id.substr(0, id.find('-', 1)); }

class Search {
 public:
  Search(Cluster& cluster, const store::Catalog& local)
      : cluster_(cluster), local_(local), listed_keys_(cluster.size()) {}

  // The processes first: one that ends in between then has its dump in the list.
  void AskAll(const std::string& id, bool else_all) {
    proto::ListDumpsRequest request;
    if (else_all) request.set_all(true);
    if (!id.empty()) request.set_job(Quoted(WithoutSuffix(id)));
    if (store::IsJobKey(id)) request.set_job_key(Quoted(id));
    std::vector<LiveProcess> living;
    cluster_.Ask("Asking", [&](Node& node) -> Status {
      Result<std::vector<LiveProcess>> processes = node.ListProcesses();
      if (!processes) return processes.error();
      std::unique_lock lock(mutex_);
      std::ranges::move(*processes, std::back_inserter(living));
      lock.unlock();
      return List(node, request);
    });
    live_.Add(std::move(living));
  }

  // Dumps what lives of `jobs`, and lists what that has added. With `only_newest_listed`, it also
  // asks the nodes on which another job is newer.
  void Complete(const std::vector<store::JobEntry>& jobs, bool only_newest_listed) {
    std::vector<LiveProcess> living;
    std::map<std::string, std::set<std::string>> keys_by_node;
    for (const store::JobEntry& job : jobs) {
      for (LiveProcess& process : live_.ProcessesOf(job)) {
        keys_by_node[process.node].insert(job.key);
        living.push_back(std::move(process));
      }
    }
    for (size_t node = 0; only_newest_listed && node < cluster_.size(); ++node) {
      if (listed_keys_[node].empty() || listed_keys_[node].contains(jobs[0].key)) continue;
      keys_by_node[cluster_.node(node).host().Text()].insert(jobs[0].key);
    }
    const model::Reports reports = cluster_.Dump(living, /*singly=*/false);
    NoteTrouble(reports);
    for (const model::Report& report : reports) {
      if (report.directory.empty()) continue;
      found_.fresh.emplace(report.pid, report.process.start_time);
    }
    if (keys_by_node.empty()) return;
    cluster_.Ask("Listing", [&](Node& node) -> Status {
      const auto keys = keys_by_node.find(node.host().Text());
      if (keys == keys_by_node.end()) return Ok{};
      for (const std::string& key : keys->second) {
        proto::ListDumpsRequest request;
        request.set_job_key(Quoted(key));
        if (Status listed = List(node, request); !listed) return listed;
      }
      return Ok{};
    });
  }

  // Of two copies of a dump, the local one stays.
  store::Catalog Catalog() const {
    std::vector<store::DumpEntry> dumps;
    for (const store::Catalog* source : {&local_, &live_.catalog()}) {
      for (const store::JobEntry& job : source->jobs) {
        dumps.insert(dumps.end(), job.dumps.begin(), job.dumps.end());
      }
    }
    for (const auto& [directory, dump] : listed_) dumps.push_back(dump);
    return {store::GroupIntoJobs(std::move(dumps))};
  }

  // More dumps may have changed a job's id, so it is known by one of its processes.
  FoundJobs Finish(const std::vector<store::JobEntry>& chosen) {
    const store::Catalog catalog = Catalog();
    for (const store::JobEntry& earlier : chosen) {
      const auto job = std::ranges::find_if(catalog.jobs, [&](const store::JobEntry& later) {
        return later.key == earlier.key && std::ranges::any_of(later.dumps, [&](const auto& dump) {
                 return store::AreOfOneProcess(dump, earlier.dumps.front());
               });
      });
      if (job != catalog.jobs.end()) found_.jobs.push_back(*job);
    }
    for (const store::JobEntry& job : local_.jobs) {
      for (const store::DumpEntry& dump : job.dumps) {
        if (dump.live) found_.fresh.emplace(dump.pid, dump.start_time);
      }
    }
    return std::move(found_);
  }

 private:
  Status List(Node& node, const proto::ListDumpsRequest& request) {
    const Result<proto::StoredDumps> reply = node.client().ListDumps(request);
    if (!reply) return reply.error();
    for (const std::string& problem : reply->problems()) node.Complain(Quoted(problem));
    const std::lock_guard lock(mutex_);
    for (const proto::StoredDump& dump : reply->dumps()) {
      if (const Status added = Add(node, dump); !added) node.Complain(added.error().message);
    }
    return Ok{};
  }

  Status Add(const Node& node, const proto::StoredDump& dump) {
    const Result<store::DumpEntry> entry = proto::ToEntry(dump);
    if (!entry) return entry.error();
    if (dump.id().size() > kLongestDumpId ||
        dump.trace_directory().size() > kLongestDirectoryName ||
        dump.event_directory().size() > kLongestDirectoryName) {
      return Error{"it lists a dump whose name is too long"};
    }
    const store::DumpEntry& known = listed_.try_emplace(entry->directory, *entry).first->second;
    if (!store::AreOfOneProcess(known, *entry)) {
      return Error{"it lists a dump under the name of another process's dump"};
    }
    listed_keys_[node.index()].insert(entry->job_key);
    std::vector<Offer>& offers = found_.offers[entry->directory];
    if (std::ranges::count(offers, node.index(), &Offer::node) == 0) {
      offers.push_back({node.index(), dump.id(), dump.bytes()});
    }
    return Ok{};
  }

  Cluster& cluster_;
  const store::Catalog& local_;
  std::mutex mutex_;
  LiveJobs live_;
  std::map<std::string, store::DumpEntry> listed_;  // By directory.
  std::vector<std::set<std::string>> listed_keys_;  // By node.
  FoundJobs found_;
};

Error NoSuchJob(const Cluster& cluster, const std::string& id) {
  const size_t answering = cluster.CountAnswering();
  if (answering == 0) return {"no node has answered"};
  const std::string job = id.empty() ? "no recorded job" : "no job '" + id + "'";
  if (cluster.size() == 1) return {job + " of yours is on " + cluster.node(0).host().Text()};
  return {fmt::format("{} of yours is on the nodes that answered ({} of {})", job, answering,
                      cluster.size())};
}

}  // namespace

Result<std::vector<store::JobEntry>> ChooseJobs(store::Catalog catalog, const std::string& id,
                                                Steps steps) {
  std::vector<store::JobEntry> chosen;
  do {
    const Result<const store::JobEntry*> job = store::FindJob(catalog, id);
    if (!job && chosen.empty()) return job.error();
    if (!job) break;
    chosen.push_back(**job);
    catalog.jobs.erase(catalog.jobs.begin() + (*job - catalog.jobs.data()));
  } while (steps == Steps::kAll && !id.empty() && !chosen.back().dumps.front().job_name.empty());
  return chosen;
}

Result<store::Catalog> ListJobs(Cluster& cluster, const std::string& id,
                                const store::Catalog& local) {
  Search search(cluster, local);
  search.AskAll(id, /*else_all=*/true);
  store::Catalog catalog = search.Catalog();
  catalog.problems = cluster.Problems();
  if (catalog.jobs.empty() && (cluster.CountAnswering() == 0 || !id.empty())) {
    NoteProblems(catalog.problems);
    return NoSuchJob(cluster, id);
  }
  catalog.problems.insert(catalog.problems.end(), local.problems.begin(), local.problems.end());
  return catalog;
}

Result<FoundJobs> FindJobs(Cluster& cluster, const std::string& id, Steps steps,
                           const store::Catalog& local) {
  Search search(cluster, local);
  search.AskAll(id, /*else_all=*/false);
  store::Catalog catalog = search.Catalog();
  // The nodes have listed only what `id` can mean, so the other jobs are no list to choose from.
  const bool has_candidates = std::ranges::any_of(catalog.jobs, [&](const store::JobEntry& job) {
    return job.id.starts_with(WithoutSuffix(id));
  });
  const Result<std::vector<store::JobEntry>> chosen = ChooseJobs(std::move(catalog), id, steps);
  if (!chosen) return has_candidates ? chosen.error() : NoSuchJob(cluster, id);
  search.Complete(*chosen, id.empty());
  return search.Finish(*chosen);
}

}  // namespace uctrace::jobs
