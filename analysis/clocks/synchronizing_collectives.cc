#include "analysis/clocks/synchronizing_collectives.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/totals/time_use.h"
#include "model/facts.h"

namespace uctrace::analysis {
namespace {

using model::Process;
using model::TimeNs;

constexpr TimeNs kUnknown = INT64_MAX;
// From the making of a segment to the library's MPI_Init. It takes a few milliseconds.
constexpr model::DurationNs kLongestSetUp = 250'000'000;

// Only where a member's result depends on all others. Libraries skip a collective without data, and
// are free to make a communicator without waiting.
bool Synchronises(const model::Op& op, uint64_t bytes) {
  return op.kind == OpKind::kCollective && op.Has(kTraitNeedsAll) && !op.Has(kTraitPersistent) &&
         (op.name.ends_with("arrier") || (bytes != 0 && bytes != kUnknownBytes));
}

// It spans hosts, and one number means the same call in all its members.
bool IsTelling(const CommGroup& group, std::span<const HostIndex> hosts) {
  const auto elsewhere = [&](const CommMember& member) {
    return hosts[member.process] != hosts[group.front().process];
  };
  if (std::ranges::none_of(group, elsewhere)) return false;
  std::unordered_map<uint64_t, uint32_t> hashes;
  for (const CommMember& member : group) {
    if (member.row->inter || !member.row->has_identity) return false;
    for (const model::Collective& call : member.row->recent) {
      if (hashes.try_emplace(call.number, call.hash).first->second != call.hash) return false;
    }
  }
  return true;
}

// Of each host, only the last entry and the first exit matter.
void KeepTightest(std::vector<Instant>& instants, bool latest) {
  std::sort(instants.begin(), instants.end());
  if (latest) std::ranges::reverse(instants);
  instants.erase(std::ranges::unique(instants, {}, &Instant::host).begin(), instants.end());
}

void Add(Instant instant, bool latest, std::vector<Instant>& instants) {
  if (instants.empty() || instants.back().host != instant.host) return instants.push_back(instant);
  instants.back() =
      latest ? std::max(instants.back(), instant) : std::min(instants.back(), instant);
}

// The tables hold when a collective was entered, and only hint at when it was left.
class Exits {
 public:
  explicit Exits(const Process& process) : process_(process) {
    if (!process.failures.empty()) trouble_ = process.failures.front().time;
    if (process.fault) trouble_ = std::min(trouble_, process.fault->time);
    if (process.losses[Drop::kCollectiveSites] > 0) return;
    for (const model::CollectiveSite& row : process.collective_sites) {
      Totals& totals = sites_[{row.comm, row.site}];
      totals = {std::max(totals.longest, row.longest), std::max(totals.last, row.last)};
    }
  }

  // A time by which a blocking collective had returned.
  TimeNs Of(const model::Comm& row, size_t recent) const {
    const model::Collective& call = row.recent[recent];
    const TimeNs went_on = WentOnAfter(call);
    TimeNs left =
        std::min(went_on, recent + 1 < row.recent.size() ? row.recent[recent + 1].time : kUnknown);
    // A handler's calls end the record of the call that it interrupted.
    if (left >= trouble_ || left < call.time) return kUnknown;
    // A live process's totals are read after its threads and before its communicators.
    const auto site = sites_.find({row.comm, call.site});
    if (site != sites_.end() && site->second.longest > 0 &&
        (went_on != kUnknown || site->second.last > call.number)) {
      left = std::min(left, call.time + site->second.longest);
    }
    return left;
  }

 private:
  struct Totals {
    model::DurationNs longest = 0;
    uint64_t last = 0;
  };

  TimeNs WentOnAfter(const model::Collective& call) const {
    const auto thread =
        std::ranges::find(process_.threads, process_.sites[call.site].thread, &model::Thread::slot);
    if (thread == process_.threads.end() || !thread->call) return kUnknown;
    // A signal's handler may have called it from inside the collective.
    if (process_.op(thread->call->op).kind == OpKind::kAbort) return kUnknown;
    return thread->left_time > call.time ? thread->left_time : kUnknown;
  }

  const Process& process_;
  TimeNs trouble_ = kUnknown;
  std::map<std::pair<uint32_t, model::SiteId>, Totals> sites_;
};

// Open MPI ends it with a barrier, and MPICH exchanges all ranks' UCX addresses in it.
bool InitSynchronises(const Process& process) {
  const std::string_view abi = process.Fact(fact::kMpiAbi);
  if (abi == "mpich") return process.Fact(fact::kUcpLayer) == fact::kRecorded;
  return abi == "openmpi" && std::ranges::none_of(process.facts, [](const auto& fact) {
           return fact.first.starts_with("env.OMPI_MCA_") &&
                  (fact.first.ends_with("async_mpi_init") || fact.first.ends_with("async_modex"));
         });
}

// Unknown if it has used UCX or a session before.
TimeNs EndOfInit(const Process& process) {
  if (process.mpi_phase < MpiPhase::kRunning || !InitSynchronises(process)) return kUnknown;
  const auto first = std::ranges::find_if(process.sites, [&](const model::Site& site) {
    return site.op != 0 && process.op(site.op).layer != Layer::kApplication;
  });
  if (first == process.sites.end() || first->time == 0 ||
      !process.op(first->op).name.starts_with("MPI_Init")) {
    return kUnknown;
  }
  return MpiStartOf(process) + kLongestSetUp + first->time;
}

}  // namespace

CollectiveFinder::CollectiveFinder(const model::Job& job, const CommIndex& comms,
                                   std::span<const HostIndex> hosts)
    : job_(job), comms_(comms), hosts_(hosts) {
  std::vector<bool> takes_part(job.processes.size());
  for (const CommGroup& group : comms.groups()) {
    if (!IsTelling(group, hosts)) continue;
    telling_.insert(&group);
    for (const CommMember& member : group) takes_part[member.process] = true;
  }
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    if (takes_part[index]) AddTables(index);
  }
}

SynchronizingCollective* CollectiveFinder::SynchronizingCollectiveOf(ProcessIndex index,
                                                                     uint32_t comm,
                                                                     uint64_t number) {
  const CommGroup* group = comms_.GroupOf(index, comm);
  return number != 0 && telling_.contains(group) ? &synchronizations_[{group, number}] : nullptr;
}

void CollectiveFinder::AddTables(ProcessIndex index) {
  const Process& process = job_.processes[index];
  const Exits exits(process);
  for (const model::Comm& row : process.comms) {
    for (size_t i = 0; i < row.recent.size(); ++i) {
      const model::Collective& call = row.recent[i];
      const model::Op& op = process.op(call.signature.op);
      if (call.time == 0 || !Synchronises(op, call.signature.bytes)) continue;
      SynchronizingCollective* synchronization =
          SynchronizingCollectiveOf(index, row.comm, call.number);
      if (synchronization == nullptr) break;
      Add({hosts_[index], call.time}, true, synchronization->entries);
      const TimeNs left = op.Has(kTraitNonblocking) ? kUnknown : exits.Of(row, i);
      if (left != kUnknown) Add({hosts_[index], left}, false, synchronization->exits);
    }
  }
}

void CollectiveFinder::AddRings(ProcessIndex index, const Process& process) {
  for (const model::Event& event : process.events) {
    const model::Op& op = process.op(event.op);
    const bool completes = event.Has(kFlagCompletion);
    if (event.time == 0 || event.status != 0 || !Synchronises(op, event.bytes)) continue;
    SynchronizingCollective* synchronization =
        SynchronizingCollectiveOf(index, event.comm, event.extra);
    if (synchronization == nullptr) continue;
    if (!completes) Add({hosts_[index], event.time}, true, synchronization->entries);
    if (completes == op.Has(kTraitNonblocking) && !event.Has(kFlagUnfinished)) {
      Add({hosts_[index], event.time + event.duration}, false, synchronization->exits);
    }
  }
}

std::vector<SynchronizingCollective> CollectiveFinder::TakeCollectives() {
  std::vector<SynchronizingCollective> synchronizations;
  for (auto& [key, synchronization] : synchronizations_) {
    KeepTightest(synchronization.entries, true);
    KeepTightest(synchronization.exits, false);
    if (!synchronization.entries.empty() && !synchronization.exits.empty())
      synchronizations.push_back(std::move(synchronization));
  }
  synchronizations_.clear();
  return synchronizations;
}

SynchronizingCollective StartUpOf(const model::Job& job, const Roster& roster,
                                  std::span<const HostIndex> hosts) {
  SynchronizingCollective synchronization;
  for (const ProcessIndex index : roster.members()) {
    const Process& process = job.processes[index];
    if (!IsMpiRank(process) || roster.Find(process.rank) != index) continue;
    synchronization.entries.push_back({hosts[index], MpiStartOf(process)});
    const TimeNs end = EndOfInit(process);
    if (end != kUnknown) synchronization.exits.push_back({hosts[index], end});
  }
  KeepTightest(synchronization.entries, true);
  KeepTightest(synchronization.exits, false);
  return synchronization;
}

}  // namespace uctrace::analysis
