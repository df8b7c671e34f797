// Ranks that keep the others waiting in collectives.
//
// All members leave a collective at about the same time, so one that spends less time in them has
// arrived later by the difference. It is to blame only if it worked meanwhile: else it was itself
// waiting for somebody.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/extra_time.h"
#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/totals/time_use.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::CollectiveSite;
using model::Process;

constexpr double kLeastShareOfRun = 0.1;
constexpr double kLeastShareOfCalls = 0.9;

// One rank's collectives on one communicator.
struct Member {
  ProcessIndex process = 0;
  const model::Comm* comm = nullptr;
  const CollectiveSite* longest = nullptr;  // A row of the site with the most steady waiting.
  double calls = 0;
  TimeUse use;
  double wait = 0;
  // `wait` without the longest at each site, which start-up or one hiccup may explain.
  double steady = 0;
  double steady_as_root = 0;  // The part of `steady` in which it gathered or reduced.
  bool nonblocking = false;   // `wait` includes its waits for requests.

  bool IsNotable(double time) const {
    return time >= kNotableNs && time >= kLeastShareOfRun * (use.run - (wait - steady));
  }
};

using Members = std::vector<Member>;

struct SiteSum {
  const CollectiveSite* row = nullptr;
  double calls = 0;
  double time = 0;
  double longest = 0;
};

// By communicator and site. A site has a row for each size and root.
std::map<std::pair<uint32_t, model::SiteId>, SiteSum> SumSites(const Process& process) {
  std::map<std::pair<uint32_t, model::SiteId>, SiteSum> sums;
  for (const CollectiveSite& row : process.collective_sites) {
    // A neighbourhood collective ends at another time in each member.
    if (process.op(row.signature.op).Has(kTraitNeighbour)) continue;
    SiteSum& sum = sums.try_emplace({row.comm, row.site}, SiteSum{&row}).first->second;
    sum.calls += static_cast<double>(row.count);
    sum.time += static_cast<double>(row.time);
    sum.longest = std::max(sum.longest, static_cast<double>(row.longest));
  }
  return sums;
}

// Time in MPI_Wait is known only by its site. It is a collective's if nothing else makes requests.
void AddRequestWaits(const Process& process, const TimeUse& use, std::map<uint32_t, Member>& own) {
  if (use.starts_messages) return;
  const CollectiveSite* most = nullptr;
  for (const CollectiveSite& row : process.collective_sites) {
    if (!process.op(row.signature.op).Has(kTraitNonblocking)) continue;
    if (most != nullptr && most->comm != row.comm) return;
    if (most == nullptr || row.count > most->count) most = &row;
  }
  if (most == nullptr || most->count < 2 || !own.contains(most->comm)) return;
  Member& member = own[most->comm];
  if (use.in_requests <= member.steady) return;
  if (process.op(most->signature.op).Has(kTraitToRoot)) member.steady_as_root += use.in_requests;
  member.longest = most;
  member.wait += use.in_requests;
  member.steady += use.in_requests;
  member.nonblocking = true;
}

void AddMemberships(const Process& process, ProcessIndex index,
                    std::map<uint64_t, Members>& comms) {
  if (process.losses.malformed > 0) return;
  const TimeUse use = TimeUseOf(process);
  std::map<uint32_t, Member> own;
  std::map<uint32_t, double> most;
  for (const auto& [key, sum] : SumSites(process)) {
    const model::Comm* comm = model::FindComm(process, key.first);
    if (comm == nullptr || !comm->has_identity || comm->inter || comm->kind == HandleKind::kFile) {
      continue;
    }
    Member& member = own.try_emplace(key.first, Member{index, comm, sum.row, 0, use}).first->second;
    const double steady = std::max(0.0, sum.time - sum.longest);
    member.calls += sum.calls;
    member.wait += sum.time;
    member.steady += steady;
    if (process.op(sum.row->signature.op).Has(kTraitToRoot)) member.steady_as_root += steady;
    if (steady > most[key.first]) member.longest = sum.row;
    most[key.first] = std::max(most[key.first], steady);
  }
  AddRequestWaits(process, use, own);
  for (const auto& [number, member] : own) comms[member.comm->identity].push_back(member);
}

// The median of those that waited notably; null if none did.
const Member* TypicalWaiter(const Members& members) {
  std::vector<const Member*> waiters;
  for (const Member& member : members) {
    // With one contributor there is nobody to compare it with, and a root is meant to wait.
    const double steady = member.steady - (members.size() == 2 ? member.steady_as_root : 0);
    if (member.IsNotable(steady)) waiters.push_back(&member);
  }
  if (waiters.empty()) return nullptr;
  const auto middle = waiters.begin() + std::ssize(waiters) / 2;
  std::ranges::nth_element(waiters, middle, {}, &Member::steady);
  return *middle;
}

// Waits for requests have no longest one on record, so the last few arrivals must show a habit.
bool EnteredLastFewLater(const Member& member, const Member& waiter, double mean_lag) {
  int later = 0;
  int compared = 0;
  for (const model::Collective& own : member.comm->recent) {
    const auto& others = waiter.comm->recent;
    const auto other = std::ranges::find(others, own.number, &model::Collective::number);
    if (other == others.end()) continue;
    ++compared;
    if (static_cast<double>(own.time - other->time) >= mean_lag / 4) ++later;
  }
  return later >= 2 && 2 * later > compared;
}

bool IsLate(const Member& member, const Member& waiter, double typical_work) {
  const double lag = waiter.steady - member.steady;
  return member.steady <= waiter.steady / 2 && waiter.IsNotable(lag) &&
         member.use.steady_work - std::max(typical_work, waiter.use.steady_work) >= lag / 2 &&
         member.calls >= kLeastShareOfCalls * waiter.calls &&
         (!waiter.nonblocking || EnteredLastFewLater(member, waiter, lag / waiter.calls));
}

// Its site of the collective in which `waiter` waited most.
model::SiteId MatchingSite(const Process& process, const Member& member, const Member& waiter) {
  for (const CollectiveSite& row : process.collective_sites) {
    if (row.comm == member.comm->comm && row.first == waiter.longest->first) return row.site;
  }
  return member.longest->site;
}

class Lateness {
 public:
  explicit Lateness(const model::Job& job) : job_(job) {}

  void Judge(const Members& members) {
    const Member* waiter = TypicalWaiter(members);
    if (waiter == nullptr) return;
    // Being above the lower median keeps the late ones to half of the members at most. Where most
    // are "late", the rest merely have less to do.
    const Member typical =
        LowerMedian(members, [](const Member& one) { return one.use.steady_work; });
    const Member* latest = nullptr;
    std::vector<const Member*> others;
    for (const Member& member : members) {
      if (!IsLate(member, *waiter, typical.use.steady_work)) {
        others.push_back(&member);
        continue;
      }
      if (latest == nullptr || member.use.steady_work > latest->use.steady_work) latest = &member;
      Blame(member, *waiter);
    }
    if (latest == nullptr) return;
    if (!std::exchange(explained_, true))
      ExplainExtraTime(job_, latest->process, typical.process, finding_);
    for (const Member* other : others) Charge(*other, *latest);
  }

  std::vector<Finding> Finish() {
    if (finding_.culprits.empty() || victims_.empty()) return {};
    finding_.culprits = Distinct(finding_.culprits);
    finding_.evidence.insert(finding_.evidence.end(), waits_.begin(), waits_.end());
    std::vector<ProcessIndex> victims;
    double runs = 0;
    for (const auto& [process, run] : victims_) {
      victims.push_back(process);
      runs += run;
    }
    const bool one = victims.size() == 1;
    finding_.summary =
        fmt::format("{} kept arriving late at collectives. That cost {} {} {}, {} of {} run.",
                    Who(job_, finding_.culprits), Who(job_, victims), one ? "about" : "a total of",
                    TimeSpentText(cost_), ShareText(cost_, runs), one ? "its" : "their");
    finding_.advice = kAdviceOnExtraTime;
    return {finding_};
  }

 private:
  std::string Where(const Member& member) const {
    return "on " + model::CommName(job_.processes[member.process], member.comm->comm);
  }

  void Blame(const Member& late, const Member& waiter) {
    const Process& process = job_.processes[late.process];
    finding_.culprits.push_back(late.process);
    finding_.evidence.push_back(CiteSite(
        job_, late.process, MatchingSite(process, late, waiter), Where(late),
        fmt::format("late by {} over {:.0f} collectives",
                    TimeSpentText(std::max(CostOfLateness(waiter, late), 0.0)), late.calls)));
  }

  void Charge(const Member& victim, const Member& late) {
    const double cost = CostOfLateness(victim, late);
    if (cost < kNotableNs / 2) return;
    cost_ += cost;
    victims_[victim.process] = victim.use.run;
    waits_.push_back(CiteSite(job_, victim.process, victim.longest->site, Where(victim),
                              fmt::format("lost {} of its run", ShareText(cost, victim.use.run))));
  }

  const model::Job& job_;
  Finding finding_ = {.kind = FindingKind::kLateRank};
  std::vector<Evidence> waits_;
  std::map<ProcessIndex, double> victims_;  // With the lengths of their runs.
  double cost_ = 0;
  bool explained_ = false;
};

}  // namespace

std::vector<Finding> FindLateRanks(const Situation& situation) {
  // Those count the waits in collectives too.
  if (std::vector<Finding> findings = FindLateNeighbours(situation); !findings.empty())
    return findings;
  std::map<uint64_t, Members> comms;
  for (const ProcessIndex index : MpiRanks(situation)) {
    AddMemberships(situation.job.processes[index], index, comms);
  }
  Lateness lateness(situation.job);
  for (const auto& [identity, members] : comms) lateness.Judge(members);
  return lateness.Finish();
}

}  // namespace uctrace::analysis
